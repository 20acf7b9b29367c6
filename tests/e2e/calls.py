"""Calls to a real server, as a client makes them."""

import anyio

from antiphon.clients import DuplexClient
from antiphon.engine.audio.resample import resample

PATIENT = ("--stage-timeout-s", 120, "--threads", 1)
"""Server flags for a machine that is busy with other things."""


def client_of(server, **settings):
    return DuplexClient(server.ws_url, timeout_s=120, **settings)


async def spoken_turn(client, speech):
    """Sends 24 kHz speech in 200 ms chunks and commits it. Returns the transcript and the reply."""
    events, responses = client.events(), client.responses()
    audio = resample(speech, 24_000, 16_000)
    with anyio.fail_after(200):
        for start in range(0, len(audio), 3200):
            await client.send_audio(audio[start : start + 3200])
        await client.commit()
        response = await anext(responses)
        assert await response.wait() == "completed", response.error
        async for event in events:
            if event["type"].endswith("input_audio_transcription.completed"):
                return event["transcript"], response
    raise AssertionError("the call ended without a transcript")
