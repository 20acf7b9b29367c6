import pytest
import soxr

from tests.doubles.caller import pcm
from tests.e2e.stock.tap import tapped


@pytest.fixture
def tap(real_server):
    with tapped(real_server) as tap:
        yield tap


@pytest.fixture
def recording(voiced, tmp_path):
    """A file of headerless PCM16."""

    def record(text="What is the capital of France?", rate=24_000):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.pcm"
        path.write_bytes(pcm(soxr.resample(voiced(text), 24_000, rate).clip(-1, 1)))
        return path

    return record
