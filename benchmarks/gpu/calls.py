"""Whole calls to a server with all three models, from a caller's last sound to the reply's first.

Callers begin at random within two seconds. Each hums a turn in 20 ms chunks, falls silent, and
listens for a while. The server finds the end of the turn, so its wait is in the figure.
The forms' reader is not, since it would need a download.
"""

import asyncio
import importlib
import json
import random
import time
from statistics import median

import numpy as np

from antiphon.clients import DuplexClient
from benchmarks.gpu.stage import Stage
from tests.server_process import server_process

_CHUNK_S = 0.02
_HUM = (0.2 * np.sin(np.arange(320) * 2 * np.pi * 200 / 16_000)).astype(np.float32)
_PATIENCE_S = 40


def run(stage: Stage) -> None:
    # A package that the server lacks is better named here than in its log.
    for module in ("server", "plugins"):
        importlib.import_module(f"benchmarks.gpu.{module}")
    size, plugins = "tiny" if stage.tiny else "real", "benchmarks.gpu.plugins"
    settings = {"device": stage.device, "max_sessions": 64, "refuse_when_busy": False}
    settings |= {"apology": "", "drain_s": 0, "stage_timeout_s": _PATIENCE_S}
    settings |= {"asr_backend": f"{plugins}:recognizer", "asr": size}
    settings |= {"llm_backend": f"{plugins}:chat", "llm": stage.llm or size}
    if stage.tiny:
        settings["threads"] = 1
    if (voice := stage.folder / "qwen3-tts").exists():
        settings |= {"tts": [str(voice)], "tts_python": stage.tts_python}
    else:
        stage.say("voice", "left out, since the tts stage has not written its checkpoint")
        settings["tts_backend"] = f"{plugins}:Hum"
    with server_process(json.dumps(settings), command=("-m", "benchmarks.gpu.server")) as server:
        for calls in stage.streams:
            with stage.attempt("reply time"):
                waits = asyncio.run(_calls(server.ws_url, calls, stage.tiny))
                times = f"median {median(waits) * 1000:5.0f} ms  worst {max(waits) * 1000:5.0f} ms"
                stage.say("reply time", f"{calls:2} calls    {times}  of {len(waits)} turns")
        for line in server.log.splitlines():
            if "WARNING" in line or "ERROR" in line:
                stage.say("server", line)


async def _calls(url: str, calls: int, brief: bool) -> list[float]:
    turns, speaking_s, listening_s, within_s = (1, 0.9, 0, 0.2) if brief else (3, 2.5, 2.5, 2)
    chance = random.Random(0)

    async def call(after_s: float) -> list[float]:
        waits = []
        async with DuplexClient(url, timeout_s=_PATIENCE_S) as client:
            responses = client.responses()
            await _send(client, 0 * _HUM, after_s)
            for _ in range(turns):
                await _send(client, _HUM, speaking_s)
                began = time.perf_counter()
                silence = asyncio.create_task(_send(client, 0 * _HUM, _PATIENCE_S))
                async with asyncio.timeout(_PATIENCE_S):
                    response = await anext(responses)
                    if await anext(response.audio(), None) is None:
                        raise RuntimeError(f"a reply had no audio: {response.error}")
                waits.append(time.perf_counter() - began)
                await asyncio.sleep(listening_s)
                await client.cancel()
                silence.cancel()
        return waits

    each = await asyncio.gather(*(call(chance.uniform(0, within_s)) for _ in range(calls)))
    return [wait for waits in each for wait in waits]


async def _send(client: DuplexClient, chunk: np.ndarray, seconds: float) -> None:
    began = time.perf_counter()
    for count in range(1, round(seconds / _CHUNK_S) + 1):
        await asyncio.sleep(began + count * _CHUNK_S - time.perf_counter())
        await client.send_audio(chunk)
