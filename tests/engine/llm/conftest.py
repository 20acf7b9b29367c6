import pytest

from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.onnx.runtime import OnnxRuntime, converted_llm
from antiphon.engine.runtime.hub import default_cache_dir
from antiphon.engine.settings import EngineSettings


@pytest.fixture(scope="session")
def llm_folder():
    return converted_llm(EngineSettings().llm, default_cache_dir())


@pytest.fixture(scope="session")
def template(llm_folder):
    return ChatTemplate(llm_folder)


@pytest.fixture(scope="package")
def runtime(llm_folder):
    return OnnxRuntime(llm_folder, threads=1, context=2048)
