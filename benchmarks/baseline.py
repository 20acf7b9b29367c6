"""The default weights and runtimes, used the usual way, to compare a turn's time against.

It waits for 500 ms of silence, gives Whisper its full window, reads the prompt afresh, writes the
first sentence and synthesizes all of it. It runs in this process, so it pays for no socket.
"""

import math
import re
import time
from contextlib import aclosing
from typing import Any

import numpy as np
import soxr

from antiphon.clients.audio import audible_times
from antiphon.clients.evaluation.clips import Clip
from antiphon.engine.asr import whisper
from antiphon.engine.asr.base import TranscribeOptions, recognize
from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE, Samples
from antiphon.engine.audio.vad import FRAME, FRAME_S, SileroVad
from antiphon.engine.compute import Compute, at_once
from antiphon.engine.hub import cache_entry
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.llm.embedded import EmbeddedModel
from antiphon.engine.llm.onnx_runtime import OnnxRuntime, converted_llm
from antiphon.engine.llm.template import ChatTemplate
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.piper import load_piper

_SILENCE_S = 0.5
_ALL_AT_ONCE = 2048


class FullWindowWhisper(whisper.Whisper):
    def _encode_window(self, audio: Samples) -> Any:
        return self._view(self._encode(audio, 30))


class Baseline:
    """Needs the models to be in the cache, as they are once a server has started."""

    def __init__(self, compute: Compute, instructions: str) -> None:
        settings = EngineSettings(chunk_frames=_ALL_AT_ONCE, chunk_min_frames=_ALL_AT_ONCE)
        cache, folder = settings.cache_dir, converted_llm(settings.llm, settings.cache_dir)
        runtime = OnnxRuntime(folder, compute.threads, _ALL_AT_ONCE)
        self._instructions, self._vad = instructions, SileroVad()
        self._asr = FullWindowWhisper(cache_entry(cache, whisper.RECIPE, settings.asr), compute)
        self._llm = EmbeddedModel(runtime, ChatTemplate(folder), compute, piece=_ALL_AT_ONCE)
        self._speaker = load_piper(settings, cache, compute)

    async def turn(self, clip: Clip, chunk_s: float) -> dict[str, float]:
        """Milliseconds by stage, from the clip's last sound to the reply's first."""
        audio = soxr.resample(clip.samples, OUTPUT_RATE, INPUT_RATE)
        # On average, the end of the silence falls in the middle of a chunk.
        endpoint_s = self._speech_ends_s(audio) + _SILENCE_S + chunk_s / 2 - clip.end_s
        marks = [time.perf_counter()]
        heard = await recognize(self._asr, audio, TranscribeOptions("en"), at_once)
        marks.append(time.perf_counter())
        sentence = await self._first_sentence(heard.text)
        marks.append(time.perf_counter())
        speech = np.concatenate([chunk.audio async for chunk in self._speaker.speak(sentence)])
        marks.append(time.perf_counter() + audible_times(speech, OUTPUT_RATE)[0])
        stages = dict(zip(("asr", "llm", "tts"), np.diff(marks) * 1000, strict=True))
        return {"endpoint": endpoint_s * 1000, **stages}

    def _speech_ends_s(self, audio: Samples) -> float:
        frames = np.pad(audio, (0, (math.ceil(len(audio) / FRAME) + 20) * FRAME - len(audio)))
        voice = np.array(self._vad.open().score(frames.reshape(-1, FRAME)))
        return float(np.flatnonzero(voice > 0.35).max(initial=0) + 1) * FRAME_S

    async def _first_sentence(self, question: str) -> str:
        request, text = ChatRequest(self._instructions, (Message("user", question),)), ""
        async with aclosing(self._llm.open().generate(request, at_once)) as parts:
            async for part in parts:
                text += part if isinstance(part, str) else ""
                if re.search(r"[a-z][.?!]", text):
                    break
        return text
