"""The default weights, used the usual way, to compare a turn's time against.

It waits for 500 ms of silence, gives Whisper its full window, reads the prompt afresh, writes the
first sentence and synthesizes all of it. It runs in this process, so it pays for no socket.
"""

import math
import re
import time
from contextlib import aclosing
from pathlib import Path

import ctranslate2
import numpy as np
import soxr
from tokenizers import Tokenizer

from antiphon.clients.audio import audible_times
from antiphon.clients.evaluation.clips import Clip
from antiphon.engine.asr.whisper import recognizer as whisper
from antiphon.engine.audio.mel import log_mel
from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE, Samples
from antiphon.engine.audio.vad import FRAME, FRAME_S, SileroVad
from antiphon.engine.compute import Compute, at_once
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.onnx.runtime import OnnxRuntime, converted_llm
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.piper.voice import load_piper

_SILENCE_S = 0.5
_ALL_AT_ONCE = 2048


class FullWindowWhisper:
    """In int8 on CTranslate2, which is what faster-whisper runs."""

    def __init__(self, source: str, cache_dir: Path, threads: int) -> None:
        def convert(target: Path) -> None:
            converter = ctranslate2.converters.TransformersConverter(
                str(hub.fetch(source, whisper.CHECKPOINT_FILES)), copy_files=["tokenizer.json"]
            )
            converter.convert(str(target), quantization="int8", force=True)

        folder = hub.converted(cache_dir, "baseline-whisper", source, convert)
        self._model = ctranslate2.models.Whisper(str(folder), intra_threads=threads)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def transcribe(self, audio: Samples) -> str:
        mel = ctranslate2.StorageView.from_array(log_mel(audio, 30, self._model.n_mels)[None])
        prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
        (result,) = self._model.generate(mel, [prompt], beam_size=1)
        return self._tokenizer.decode(result.sequences_ids[0]).strip()


class Baseline:
    """Needs the models to be in the cache, as they are once a server has started."""

    def __init__(self, compute: Compute, instructions: str) -> None:
        settings = EngineSettings(chunk_frames=_ALL_AT_ONCE, chunk_min_frames=_ALL_AT_ONCE)
        cache, folder = settings.cache_dir, converted_llm(settings.llm, settings.cache_dir)
        runtime = OnnxRuntime(folder, compute.threads, _ALL_AT_ONCE)
        self._instructions, self._vad = instructions, SileroVad()
        self._asr = FullWindowWhisper(settings.asr, cache, compute.threads)
        template = ChatTemplate(folder)
        self._llm = EmbeddedModel(runtime, template, compute, _ALL_AT_ONCE, runtime.adapted)
        self._speaker = load_piper(settings, cache, compute)

    async def turn(self, clip: Clip, chunk_s: float) -> dict[str, float]:
        """Milliseconds by stage, from the clip's last sound to the reply's first."""
        audio = soxr.resample(clip.samples, OUTPUT_RATE, INPUT_RATE)
        # On average, the end of the silence falls in the middle of a chunk.
        endpoint_s = self._speech_ends_s(audio) + _SILENCE_S + chunk_s / 2 - clip.end_s
        marks = [time.perf_counter()]
        heard = self._asr.transcribe(audio)
        marks.append(time.perf_counter())
        sentence = await self._first_sentence(heard)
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
