"""Failures, disconnects and limits, with a scripted voice."""

import json
import socket

import anyio
import httpx
import numpy as np
import pytest

from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.speaker import Speaker
from tests.engine import real
from tests.engine.audio.media import with_soundfile
from tests.engine.tts.doubles import HummingVoice

BODY = {"input": "A private sentence of some length.", "response_format": "pcm"}


def speaker_that(trouble=None, after_chunks=0):
    voice = HummingVoice()

    async def before_chunk():
        if trouble and len(voice.chunks) >= after_chunks:
            await trouble()

    voice.before_chunk = before_chunk
    return Speaker([voice], TtsSettings()), voice


async def fail():
    raise RuntimeError("out of memory")


def post_by_hand(server, body, missing_bytes=0):
    data = json.dumps(body).encode()
    connection = socket.create_connection(server.address, timeout=30)
    head = (
        f"POST /v1/audio/speech HTTP/1.1\r\nHost: a\r\nContent-Length: {len(data) + missing_bytes}"
    )
    connection.sendall(head.encode() + b"\r\n\r\n" + data)
    return connection


def test_a_failure_before_any_audio_is_a_500(serve, caplog, expect_errors):
    reply = serve(speaker_that(fail)[0]).http.post("/audio/speech", json=BODY)
    assert (reply.status_code, reply.json()["error"]["type"]) == (500, "server_error")
    assert "out of memory" in caplog.text
    assert "private" not in caplog.text


@pytest.mark.parametrize("stream_format", ["audio", "sse"])
def test_a_failure_in_mid_stream_never_looks_complete(serve, stream_format, expect_errors):
    server, received = serve(speaker_that(fail, after_chunks=2)[0]), b""
    body = {**BODY, "stream_format": stream_format}
    with server.http.stream("POST", "/audio/speech", json=body) as reply:
        assert reply.status_code == 200
        with pytest.raises(httpx.RemoteProtocolError):
            for piece in reply.iter_raw():
                received += piece
    assert received
    assert (b"speech.audio.error" in received) == (stream_format == "sse")


@pytest.mark.parametrize("stream", [True, False])
def test_a_full_server_refuses_and_a_disconnect_stops_the_work(serve, eventually, stream):
    speaker, voice = speaker_that(anyio.sleep_forever, after_chunks=2)
    server = serve(speaker, max_rest_requests=1)
    with post_by_hand(server, {**BODY, "stream": stream}) as connection:
        eventually(lambda: len(voice.chunks) == 2)
        if stream:
            assert connection.recv(12) == b"HTTP/1.1 200"
        refusal = server.http.post("/audio/speech", json=BODY)
        assert (refusal.status_code, refusal.json()["error"]["type"]) == (429, "rate_limit_error")
    eventually(lambda: voice.open_segments == 0 and server.state.rest_requests == 0)


def test_a_client_that_stops_reading_loses_its_slot(serve, eventually, expect_errors):
    speaker, voice = speaker_that()
    server = serve(speaker, rest_timeout_s=0.3)
    with post_by_hand(server, {**BODY, "input": "a " * 2000}):
        eventually(lambda: voice.chunks and server.state.rest_requests == 0)
    assert sum(voice.chunks) < 2000 * 10


def test_an_upload_that_stalls_is_a_408(serve):
    with post_by_hand(serve(rest_timeout_s=0.1), BODY, missing_bytes=5) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_body_over_the_limit_is_a_413_whether_or_not_it_declares_its_size(serve):
    server = serve(max_upload_mb=0.01)
    with post_by_hand(server, BODY, missing_bytes=10**9) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    form = httpx.Request("POST", "/", files={"file": bytes(50_000)})
    headers = {"content-type": form.headers["content-type"]}
    reply = server.http.post("/audio/transcriptions", content=iter([form.read()]), headers=headers)
    assert reply.status_code == 413


@pytest.mark.slow
def test_a_small_file_of_long_audio_is_a_400(serve):
    file = with_soundfile(np.zeros(8_000 * 61), 8_000, format="FLAC")
    server = serve(None, real.recognizer(), max_audio_s=60)
    reply = server.http.post("/audio/transcriptions", files={"file": file})
    assert reply.status_code == 400
    assert "limit of 60 seconds" in reply.json()["error"]["message"]
