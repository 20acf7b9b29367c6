"""Our speech requests, put to the validators in vLLM-Omni's own wheel.

Its server cannot start without a GPU, so those functions are lifted out of their modules and given
a stand-in for the rest. Only the audio is made up.
"""

import ast
import json
import runpy
import struct
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlparse

import httpx
import numpy as np
import pytest

from antiphon.engine.audio.pcm import encode
from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.errors import StageError
from antiphon.engine.loading import open_speaker
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.speech import SpeechOptions
from tests.doubles.virtual_time import InlineCompute
from tests.e2e.stock.environments import python_with

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

CUSTOM, BASE, DESIGN = (
    f"Qwen/Qwen3-TTS-12Hz-1.7B-{t}" for t in ("CustomVoice", "Base", "VoiceDesign")
)
MOSS = "OpenMOSS-Team/MOSS-TTS-Local-Transformer-v1.5"


def tone(seconds, rate=24_000):
    return 0.4 * np.sin(np.arange(round(seconds * rate), dtype="f") * 2 * np.pi * 440 / rate)


@pytest.fixture(scope="module")
def wheel():
    root = python_with("vllm_omni").parents[1]
    folder = next(root.glob("**/site-packages/vllm_omni")) / "entrypoints" / "openai"

    def lift(file, *names):
        found = {"struct": struct, "urlparse": urlparse, "Path": Path}
        found["resolve_adapter"] = lambda adapter: adapter
        for node in ast.walk(ast.parse((folder / file).read_text("utf-8"))):
            if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") in names:
                exec(ast.unparse(node), found)
            elif isinstance(node, ast.FunctionDef) and node.name in names:
                exec("from __future__ import annotations\n" + ast.unparse(node), found)
        return SimpleNamespace(**{name: found[name] for name in names})

    checks = ("_validate_speech_sample_rate", "_validate_speech_streaming_request")
    return SimpleNamespace(
        request=runpy.run_path(folder / "protocol/audio.py")["OpenAICreateSpeechRequest"],
        serving=lift(
            "serving_speech.py", *checks, "_validate_ref_audio_format", "_create_wav_header"
        ),
        qwen=lift("tts_adapters/qwen3_tts.py", "validate", "supported_output_sample_rates"),
        moss=lift("tts_adapters/moss_tts.py", "validate"),
        languages=lift("tts_adapters/base.py", "DEFAULT_TTS_LANGUAGES").DEFAULT_TTS_LANGUAGES,
    )


def refusal(wheel, model, body):
    serving = wheel.serving
    no_rates = SimpleNamespace(supported_output_sample_rates=frozenset())
    server = SimpleNamespace(
        uploaded_speakers={},
        create_error_response=str,
        _tts_model_type=no_rates if model == MOSS else wheel.qwen,
        _max_instructions_length=500,
        _get_available_speakers=lambda: {"vivian"},
        _uses_native_speed_control=lambda: False,
        _apply_uploaded_speaker=lambda request: None,
        _validate_ref_audio_format=partial(serving._validate_ref_audio_format, None),
    )
    adapter = SimpleNamespace(
        ctx=SimpleNamespace(server=server),
        capabilities=SimpleNamespace(
            precomputed_speakers={}, supported_languages=wheel.languages, default_speaker="vivian"
        ),
        _moss_variant="local",
        _get_model_variant=lambda: model.rpartition("-")[2],
    )
    request = wheel.request.model_validate(body)
    return (
        serving._validate_speech_sample_rate(server, request)
        or serving._validate_speech_streaming_request(server, request, mode_label="Streaming")[1]
        or (wheel.moss if model == MOSS else wheel.qwen).validate(adapter, request)
    )


@pytest.fixture
def speak(wheel, monkeypatch, tmp_path):
    async def speak(model, options, cloning=False, **settings):
        bodies = []

        def answer(request):
            if request.method == "GET":
                return httpx.Response(200, json={"data": [{"id": model, "owned_by": "vllm"}]})
            bodies.append(json.loads(request.content))
            if reason := refusal(wheel, model, bodies[-1]):
                print(reason)
                return httpx.Response(400)
            rate, channels = (48_000, 2) if model == MOSS else (24_000, 1)
            header = wheel.serving._create_wav_header(rate, channels)
            return httpx.Response(200, content=header + encode(tone(1, rate).repeat(channels)))

        client = partial(httpx.AsyncClient, transport=httpx.MockTransport(answer))
        monkeypatch.setattr(httpx, "AsyncClient", client)
        if cloning:
            settings["ref_audio"] = tmp_path / "voice.wav"
            settings["ref_audio"].write_bytes(wav_bytes(tone(2), 24_000))
        chosen = EngineSettings(tts_url="http://mock", **settings)
        async with open_speaker(chosen, InlineCompute()) as speaker:
            chunks = [chunk.audio async for chunk in speaker.speak("Hello.", options)]
        return bodies[-1], np.concatenate(chunks)

    return speak


@pytest.mark.parametrize(
    ("model", "options", "settings", "sent"),
    [
        (CUSTOM, {"speed": 1.2, "language": "en-US"}, {"voice": "Vivian"}, {"language": "English"}),
        (CUSTOM, {"language": "nl", "instructions": "Sad. " * 200}, {}, {"language": None}),
        (CUSTOM, {"ref_audio": tone(2), "ref_text": "Ah.", "seed": 2**70}, {}, {"ref_audio": None}),
        (BASE, {}, {"cloning": True}, {"x_vector_only_mode": True}),
        (BASE, {}, {"cloning": True, "ref_text": "Ah."}, {"ref_text": "Ah."}),
        (BASE, {"ref_audio": tone(40), "ref_text": "Ah."}, {}, {"ref_text": None}),
        (DESIGN, {}, {"voice_design": "A deep voice."}, {"instructions": "A deep voice."}),
        (MOSS, {"language": "pl", "speed": 2}, {"cloning": True}, {"language": "Polish"}),
    ],
)
async def test_it_takes_our_requests_and_we_play_its_audio(speak, model, options, settings, sent):
    body, audio = await speak(model, SpeechOptions(**options), **settings)
    assert {name: body.get(name) for name in sent} == sent
    assert len(audio) == 24_000
    assert np.abs(np.fft.rfft(audio)).argmax() == 440


@pytest.mark.parametrize(
    ("model", "options", "settings"),
    [(MOSS, {}, {}), (CUSTOM, {"language": "en"}, {"tts_api": "openai"})],
)
async def test_what_it_refuses_is_an_error_that_names_the_remedy(speak, model, options, settings):
    with pytest.raises(StageError, match=r"HTTP 400.*--ref-audio"):
        await speak(model, SpeechOptions(**options), **settings)
