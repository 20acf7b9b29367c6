import pytest

from antiphon.engine.forms.reader.runtime import OnnxReader
from antiphon.engine.runtime.hub import default_cache_dir
from antiphon.engine.settings import READER
from tests.doubles.virtual_time import InlineCompute


# An async fixture keeps its event loop running, which later modules could not start beside.
@pytest.fixture(scope="module")
async def reader():
    loaded = OnnxReader(READER, default_cache_dir(), InlineCompute())
    await loaded.load()
    return loaded
