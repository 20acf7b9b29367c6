"""The Qwen3-TTS worker. `talk` runs in one lane, `decode` and `close` in another.

The talker keeps a request's state on its weights, so clauses take turns. Decoder state is kept
for each clause, so any number can be in playback at once.
"""

import hashlib
import zlib
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .devices import prepare_torch
from .host import Refused, Request
from .qwen3_codec import ContextDecoder, StatefulDecoder
from .qwen3_talkers import GraphTalker, Line, load_talker

_TASKS = {"custom_voice": "CustomVoice", "voice_design": "VoiceDesign", "base": "Base"}
_KEPT_VOICES = 32


class Program:
    """Owns the model in the worker's process."""

    def __init__(self, request: Request) -> None:
        args = request.args
        self._device = args["device"]
        self._context = args["context"]
        dtype = prepare_torch(self._device, args["threads"])
        self._talkers = {}
        for folder in args["checkpoints"]:
            talker = load_talker(folder, self._device, dtype)
            self._talkers[_TASKS[talker.model.model.tts_model_type]] = talker
        # All the 12 Hz checkpoints come with the same codec.
        codec = talker.model.model.speech_tokenizer.model
        self._code2wav = codec.decoder
        self._rate = codec.output_sample_rate
        self._decoders: dict[int, StatefulDecoder | ContextDecoder] = {}
        self._voices: OrderedDict[str, Any] = OrderedDict()
        request.reply(
            sample_rate=self._rate,
            frame_samples=int(self._code2wav.total_upsample),
            graphs=isinstance(talker, GraphTalker),
        )

    def talk(self, request: Request) -> None:
        """One item for each frame. A clone first sends the frames that its speech follows on."""
        args = request.args
        task = request.args["task"]
        line = Line(**args["line"])
        if task == "VoiceDesign":
            line = replace(line, clone=self._designed(request), instructions=None)
            task = "Base"
        elif task == "Base":
            line = replace(line, clone=self._cloned(request.payload, args["ref_text"]))
        if line.clone and line.clone.ref_code is not None:
            request.reply(lead=line.clone.ref_code.tolist())
        _seed(args["seed"])
        self._talkers[task].talk(line, lambda codes: request.reply(frame=codes))

    def decode(self, request: Request) -> None:
        args = request.args
        if args["clause"] not in self._decoders:
            self._decoders[args["clause"]] = (
                StatefulDecoder(self._code2wav)
                if self._context is None
                else ContextDecoder(self._code2wav, self._context)
            )
        samples = self._sound(self._decoders[args["clause"]], args["frames"], args["lead"])
        request.reply(samples.tobytes())

    def close(self, request: Request) -> None:
        self._decoders.pop(request.args["clause"], None)

    def _sound(self, decoder: Any, frames: list[list[int]], lead: list[list[int]]) -> Any:
        with torch.inference_mode():
            codes = torch.tensor([*lead, *frames], device=self._device).T[None]
            return decoder.push(codes, silent=len(lead)).float().cpu().numpy()

    def _cloned(self, audio: bytes, text: str | None) -> Any:
        key = hashlib.sha256(audio).hexdigest() + (text or "")
        return self._kept(key, lambda: self._clone_prompt(np.frombuffer(audio, "<f4"), text))

    def _designed(self, request: Request) -> Any:
        """A description gives a new voice on every call. So it speaks once, and that is cloned."""
        args = request.args
        sample = Line(**args["sample"])
        key = f"{args['seed']} {sample}"

        def design() -> Any:
            frames: list[list[int]] = []

            def keep(codes: list[int]) -> None:
                frames.append(codes)
                request.reply()  # shows that the lane is alive, and notices a cancellation

            _seed(zlib.crc32(key.encode()))
            self._talkers["VoiceDesign"].talk(sample, keep)
            audio = self._sound(StatefulDecoder(self._code2wav), frames, [])
            return self._clone_prompt(audio, sample.text)

        return self._kept(key, design)

    def _clone_prompt(self, audio: Any, text: str | None) -> Any:
        if len(audio) < self._rate // 4:
            raise Refused("the voice to clone must be at least a quarter of a second long")
        # Speech goes on from the recording's end, so its last sound would open every clause.
        padded = np.pad(audio, (0, self._rate // 2 if text else 0))
        return self._talkers["Base"].model.create_voice_clone_prompt(
            (padded, self._rate), ref_text=text, x_vector_only_mode=not text
        )[0]

    def _kept(self, key: str, make: Callable[[], Any]) -> Any:
        self._voices[key] = self._voices.pop(key, None) or make()
        if len(self._voices) > _KEPT_VOICES:
            self._voices.popitem(last=False)
        return self._voices[key]


def _seed(seed: int | None) -> None:
    if seed is None:
        torch.seed()
    else:
        torch.manual_seed(seed % 2**63)
