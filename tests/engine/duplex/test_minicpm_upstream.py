"""The real worker on MiniCPM-o's own code, with tiny random weights and a double of the vocoder.

That code is not part of this project. ANTIPHON_TEST_MINICPMO_CODE names a folder that holds it:
the `.py` and tokenizer files of the model's repository, and `preprocessor_config.json`.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.duplex.minicpmo.model import open_backend
from antiphon.engine.duplex.native import NativeInput
from antiphon.engine.settings import EngineSettings
from antiphon.engine.workers.environments import Environment
from tests.engine.conftest import ENVIRONMENTS, FIXTURES, run_fixture

CODE = os.environ.get("ANTIPHON_TEST_MINICPMO_CODE")
ON_CPU = Environment(
    "minicpmo-test", "", ("transformers==4.51.0", "librosa", "pillow"), bare=("accelerate==1.12.0",)
)

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(not CODE, reason="opt-in: set ANTIPHON_TEST_MINICPMO_CODE"),
    pytest.mark.slow,
]


@pytest.fixture
def settings(tmp_path, monkeypatch):
    folder = tmp_path / "model"
    (folder / "assets" / "token2wav").mkdir(parents=True)
    for file in Path(CODE).iterdir():
        if file.suffix in (".py", ".json", ".txt") and "safetensors" not in file.name:
            shutil.copyfile(file, folder / file.name)
    (folder / "assets" / "HT_ref_audio.wav").write_bytes(wav_bytes(noise(0), 16_000))
    monkeypatch.setenv("PYTHONPATH", str(FIXTURES / "vocoder_double"))
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    ON_CPU.install(ENVIRONMENTS, share_torch=True)
    python = ON_CPU.python(ENVIRONMENTS)
    run_fixture(python, "tiny_minicpmo.py", folder)
    return EngineSettings(duplex=str(folder), duplex_python=str(python), trust_remote_code=True)


def noise(seed):
    return np.random.default_rng(seed).normal(0, 0.1, 16_000).astype(np.float32)


async def test_minicpm_upstream_code_speaks_is_interrupted_and_forgets(settings, compute):
    async def call(seed, typed):
        units = [
            NativeInput(noise(seed), force_listen=True),
            NativeInput(noise(seed + 1), text=typed),
            NativeInput(noise(seed + 2)),
            NativeInput(noise(seed + 3), interrupt=True),
            NativeInput(noise(seed + 4)),
        ]
        async with model.converse("Be kind.", None) as conversation:
            outputs = [await conversation.step(unit) for unit in units]
        # Random weights never choose to listen.
        assert [output.listen for output in outputs] == [True, False, False, True, False]
        assert all(output.listen or len(output.audio) >= 24_000 for output in outputs)
        return [output.text for output in outputs]

    async with open_backend(settings, compute) as model:
        first = await call(1, "Hello")
        assert await call(10, "Hello") != first
        assert await call(1, "Something else") != first
        assert await call(1, "Hello") == first
