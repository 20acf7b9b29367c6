"""The Qwen3-TTS worker. `talk` runs in one lane, `decode` and `close` in another.

In each lane, the requests that are under way share their passes.
"""

import hashlib
import zlib
from collections import OrderedDict
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .devices import prepare_torch
from .host import Refused, Request, Step, Steps
from .qwen3_codec import Chunk, Clause, Code2Wav
from .qwen3_package import Line, load_model
from .qwen3_talker import Talker

_TASKS = {"custom_voice": "CustomVoice", "voice_design": "VoiceDesign", "base": "Base"}
_KEPT_VOICES = 32


class Program:
    """Owns the model in the worker's process."""

    def __init__(self, request: Request) -> None:
        args = request.args
        self._context = args["context"]
        # The talker overflows in float16, which ends in a failed assertion on the GPU.
        dtype = prepare_torch(args["device"], args["threads"], without_bfloat16=torch.float32)
        # The weights all load first, since the slots are sized by the memory that is left.
        models = [load_model(folder, args["device"], dtype) for folder in args["checkpoints"]]
        self._talkers = {_TASKS[model.model.tts_model_type]: Talker(model) for model in models}
        # All the 12 Hz checkpoints come with the same codec.
        codec = models[0].model.speech_tokenizer.model
        self._code2wav = Code2Wav(codec.decoder)
        self._rate = codec.output_sample_rate
        self._clauses: dict[int, Clause] = {}
        self._voices: OrderedDict[str, Any] = OrderedDict()
        runners = [self._code2wav.runner, *(talker.runner for talker in self._talkers.values())]
        self.batch = min(runner.slots for runner in runners)
        failures = [self._code2wav.graphs.failure, *(runner.graphs.failure for runner in runners)]
        request.reply(
            sample_rate=self._rate,
            frame_samples=self._code2wav.frame_samples,
            slots=self.batch,
            capture_failure=next(filter(None, failures), None),
        )

    def talk(self, request: Request) -> Steps:
        """One item for each frame. A clone first sends the frames that its speech follows on."""
        args = request.args
        task = args["task"]
        line = Line(**args["line"])
        if task == "VoiceDesign":
            line = replace(line, clone=(yield from self._designed(request)), instructions=None)
            task = "Base"
        elif task == "Base":
            line = replace(line, clone=self._cloned(request.payload, args["ref_text"]))
        if line.clone and line.clone.ref_code is not None:
            request.reply(lead=line.clone.ref_code.tolist())
        talker = self._talkers[task]
        yield from talker.talk(line, args["seed"], lambda codes: request.reply(frame=codes))

    def decode(self, request: Request) -> Steps:
        args = request.args
        clause = self._clauses.setdefault(args["clause"], Clause(self._context))
        chunk = Chunk(clause, [*args["lead"], *args["frames"]], silent=len(args["lead"]))
        samples = yield Step(self._code2wav.decode, chunk)
        request.reply(samples.tobytes())

    def close(self, request: Request) -> None:
        self._clauses.pop(request.args["clause"], None)

    def _cloned(self, audio: bytes, text: str | None) -> Any:
        key = hashlib.sha256(audio).hexdigest() + (text or "")
        voice = self._voices.get(key) or self._clone_prompt(np.frombuffer(audio, "<f4"), text)
        return self._keep(key, voice)

    def _designed(self, request: Request) -> Generator[Step, Any, Any]:
        """A description gives a new voice on every call. So it speaks once, and that is cloned."""
        sample = Line(**request.args["sample"])
        key = f"{request.args['seed']} {sample}"
        frames: list[list[int]] = []

        def keep_frame(codes: list[int]) -> None:
            frames.append(codes)
            request.reply()  # shows that the lane is alive

        if not (voice := self._voices.get(key)):
            seed = zlib.crc32(key.encode())
            yield from self._talkers["VoiceDesign"].talk(sample, seed, keep_frame)
            (audio,) = self._code2wav.decode([Chunk(Clause(), frames)])
            voice = self._clone_prompt(audio, sample.text)
        return self._keep(key, voice)

    def _clone_prompt(self, audio: Any, text: str | None) -> Any:
        if len(audio) < self._rate // 4:
            raise Refused("the voice to clone must be at least a quarter of a second long")
        # Speech goes on from the recording's end, so its last sound would open every clause.
        padded = np.pad(audio, (0, self._rate // 2 if text else 0))
        return self._talkers["Base"].model.create_voice_clone_prompt(
            (padded, self._rate), ref_text=text, x_vector_only_mode=not text
        )[0]

    def _keep(self, key: str, voice: Any) -> Any:
        """If two requests designed a voice at the same time, the first one's stays."""
        voice = self._voices[key] = self._voices.pop(key, voice)
        if len(self._voices) > _KEPT_VOICES:
            self._voices.popitem(last=False)
        return voice
