"""ASR and TTS from another server."""

import json
import socket
from dataclasses import replace

import httpx
import numpy as np
import pytest
from pydantic import SecretStr

from antiphon.engine.asr.base import TranscribeOptions, recognize
from antiphon.engine.asr.remote.recognizer import RemoteRecognizer
from antiphon.engine.audio.pcm import encode, silence
from antiphon.engine.audio.resample import resample
from antiphon.engine.compute import at_once
from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.loading import open_stages
from antiphon.engine.runtime.audio_service import AudioService, open_service
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.remote.voice import RemoteVoice
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions
from tests.e2e.calls import PATIENT, client_of, spoken_turn
from tests.server_process import server_process

pytestmark = pytest.mark.anyio


def answering(stage, response, requests):
    def answer(request):
        requests.append(request)
        return response

    client = httpx.AsyncClient(base_url="http://mock/v1", transport=httpx.MockTransport(answer))
    return AudioService(stage, client, "their-model")


async def spoken(endpoint, text, options, rate=24_000):
    speaker = Speaker([RemoteVoice(endpoint, "vivian", rate)], EngineSettings())
    return [chunk async for chunk in speaker.speak(text, options)]


async def test_a_call_runs_on_a_second_servers_asr_and_tts(real_server, voiced):
    flags = ["--asr-url", real_server.http_url, "--tts-url", f"{real_server.http_url}/v1/"]
    keys = {"ANTIPHON_ASR_API_KEY": "hush-hush", "ANTIPHON_TTS_API_KEY": "hush-hush"}
    with server_process(*flags, "--log-level", "debug", *PATIENT, env=keys) as server:
        async with client_of(server, turn_detection=None) as client:
            heard, response = await spoken_turn(client, voiced("What is the capital of France?"))
        assert "France" in heard and "Paris" in response.transcript
        assert "hush-hush" not in server.log
    async with open_service("asr", real_server.http_url, None, None, 120) as endpoint:
        audio = resample(response.samples, 24_000, 16_000)
        again = await recognize(RemoteRecognizer(endpoint), audio, TranscribeOptions(), at_once)
    assert "Paris" in again.text


async def test_speech_options_reach_the_endpoint_and_its_rate_is_converted():
    requests, second = [], encode(np.full(16_000, 0.5, np.float32))
    endpoint = answering("tts", httpx.Response(200, content=second), requests)
    options = SpeechOptions(speed=2, instructions="Sad.", ref_audio=silence(10), ref_text="Hm.")
    chunks = await spoken(endpoint, "**Hello** there.", options, rate=16_000)
    assert sum(len(chunk.audio) for chunk in chunks) == 24_000
    body = json.loads(requests[0].content)
    assert body.pop("ref_audio").startswith("data:audio/wav;base64,UklGR")
    assert body == {
        "model": "their-model",
        "input": "Hello there.",
        "voice": "vivian",
        "speed": 2,
        "response_format": "pcm",
        "sample_rate": 16_000,
        "stream": True,
        "stream_format": "audio",
        "instructions": "Sad.",
        "ref_text": "Hm.",
    }


async def test_context_reaches_the_endpoint_and_a_qwen_header_is_taken_off():
    requests = []
    reply = httpx.Response(200, json={"text": "language English<asr_text>Hello"})
    options = TranscribeOptions("en-US", "Antiphon", previous="So far")
    recognizer = RemoteRecognizer(answering("asr", reply, requests))
    assert (await recognize(recognizer, silence(160), options, at_once)).text == "Hello"
    for value in (b"their-model", b"\r\nen\r\n", b"Antiphon\nSo far"):
        assert value in requests[0].content


@pytest.mark.parametrize(
    ("model", "asked", "reply"),
    [
        (
            "whisper-1",
            [b"verbose_json"],
            {"language": "spanish", "segments": [{"avg_logprob": -2}]},
        ),
        (
            "gpt-transcribe",
            [b'"include[]"\r\n\r\nlogprobs', b'"languages[]"\r\n\r\nes'],
            {"languages": [{"code": "es"}], "logprobs": [{"logprob": -1}, {"logprob": -3}]},
        ),
    ],
)
async def test_an_endpoint_is_asked_for_its_confidence_and_its_language(model, asked, reply):
    requests = []
    service = answering("asr", httpx.Response(200, json={"text": "Hola", **reply}), requests)
    recognizer = RemoteRecognizer(replace(service, model=model))
    options = TranscribeOptions.among(["es-MX", "en"])
    heard = await recognize(recognizer, silence(160), options, at_once)
    assert (heard.language, heard.confidence) == ("es", pytest.approx(0.135, abs=0.001))
    assert all(field in requests[0].content for field in asked)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (httpx.Response(401, text="bad key hush-hush"), "HTTP 401; set .*ANTIPHON_TTS_API_KEY$"),
        (httpx.Response(404), "check --tts-url, --voice and --tts-model"),
        (httpx.Response(200, headers={"content-type": "audio/mpeg"}), "raw PCM"),
        (httpx.Response(200, content=b""), "sent no audio"),
    ],
)
async def test_a_bad_answer_is_an_error_and_not_noise(response, cause):
    with pytest.raises(StageError, match=cause):
        await spoken(answering("tts", response, []), "Hello.", SpeechOptions())


@pytest.mark.parametrize("first", [httpx.Response(503), httpx.Response(200, content=b"")])
async def test_a_clause_that_fails_is_asked_for_once_more(first):
    answers = [first, httpx.Response(200, content=encode(np.full(4800, 0.5, np.float32)))]
    transport = httpx.MockTransport(lambda _: answers.pop(0))
    service = AudioService(
        "tts", httpx.AsyncClient(base_url="http://mock", transport=transport), None
    )
    chunks = await spoken(service, "Hello.", SpeechOptions())
    assert sum(len(chunk.audio) for chunk in chunks) == 4800


async def test_the_key_is_sent_as_a_bearer_token():
    url = "http://127.0.0.1/api/v1/audio/speech"
    async with open_service("tts", url, None, SecretStr("hush\n"), 1) as endpoint:
        request = endpoint.client.build_request("POST", "audio/speech")
    assert (str(request.url), request.headers["authorization"]) == (url, "Bearer hush")


@pytest.mark.slow
async def test_an_endpoint_that_is_down_stops_the_start():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(SetupError, match="start it or correct --asr-url"):
            async with open_stages(EngineSettings(asr_url=url, tts_url=url)):
                pass


@pytest.mark.parametrize("takes_it", [True, False])
async def test_a_model_of_any_name_is_asked_for_its_confidence_unless_it_refuses(takes_it):
    asked = []

    def answer(request):
        asked.append(b"verbose_json" in request.content)
        scores = {"segments": [{"avg_logprob": -2}]} if asked[-1] else {}
        return httpx.Response(
            200 if takes_it or not asked[-1] else 400, json={"text": "Hi"} | scores
        )

    client = httpx.AsyncClient(base_url="http://mock", transport=httpx.MockTransport(answer))
    recognizer = RemoteRecognizer(AudioService("asr", client, "large-v3"))
    for _ in range(2):
        heard = await recognize(recognizer, silence(160), TranscribeOptions(), at_once)
    assert asked == ([True, True] if takes_it else [True, False, False])
    assert (heard.confidence < 0.2) is takes_it
