"""The Moshi and PersonaPlex worker. Each call is a row of one batch.

The models keep their state inside their modules. A mask says which rows a step moves on, and
another which row to reset. Hooks overwrite what a row samples while it is prompted or muted.
"""

from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from moshi.models import LMGen
from moshi.utils.compile import no_compile

from . import moshi_prompts as prompts
from .devices import compile_failure, prepare_torch
from .host import Request
from .moshi_checkpoint import CODEBOOKS, Checkpoint

_WARM_UP_STEPS = 4
_WARM_UP_SAMPLES = 24_000
_NOT_TEXT = range(4)
"""The end of padding, the start and the end of text, and padding."""
_MUTED = prompts.Forced(prompts.PADDING, prompts.SILENCE)


class Program:
    """Owns the models, and what is left of each row's prompt."""

    def __init__(self, request: Request) -> None:
        args = request.args
        self._device = device = args["device"]
        self._slots = slots = args["slots"]
        dtype = prepare_torch(device, args["threads"])
        torch.set_grad_enabled(False)
        # moshi compiles its small operators. That does not pay on a CPU, and needs tools on a GPU.
        cannot_compile = compile_failure(device) if device == "cuda" else None
        self._for_life = ExitStack()
        if cannot_compile or device == "cpu":
            self._for_life.enter_context(no_compile())
        checkpoint = Checkpoint(Path(args["folder"]))
        self._voice = None
        if args["personas"] and args["voice"]:
            self._voice = prompts.stored_voice(checkpoint.folder, args["voice"])
        # A second codec, as the first is always in the middle of the calls' streams.
        self._voice_codec = checkpoint.mimi(device) if args["personas"] else None
        self._tokenizer = checkpoint.tokenizer()
        self._mimi = checkpoint.mimi(device)
        model = checkpoint.language_model(device, dtype)
        self._prompts: list[deque[prompts.Forced]] = [deque() for _ in range(slots)]
        self._just_forced: set[int] = set()

        # These are written in place, since a CUDA graph goes on reading the memory it first saw.
        self._forced = torch.zeros(slots, 1 + CODEBOOKS, dtype=torch.bool, device=device)
        self._forced_tokens = torch.zeros(slots, 1 + CODEBOOKS, dtype=torch.long, device=device)
        self._embedded = torch.zeros(slots, 1, 1, dtype=torch.bool, device=device)
        self._embeddings = torch.zeros(slots, 1, model.dim, dtype=dtype, device=device)
        model.transformer.register_forward_pre_hook(self._replace_input)
        self._generator = LMGen(
            model,
            support_out_of_sync=True,
            on_text_hook=lambda text: self._overwrite(text[:, None], slice(1)),
            on_audio_hook=lambda codes: self._overwrite(codes, slice(1, None)),
            **checkpoint.sampling,
        )
        self._mimi.streaming_forever(slots)
        self._generator.streaming_forever(slots)
        for _ in range(_WARM_UP_STEPS):
            self._step(
                list(range(slots)), [False] * slots, torch.zeros(slots, self._mimi.frame_size)
            )
        if self._voice_codec:
            prompts.recorded_voice(self._voice_codec, torch.randn(_WARM_UP_SAMPLES).to(device))
        request.reply(compile_failure=cannot_compile)

    def begin(self, request: Request) -> None:
        slot = request.args["slot"]
        self._mimi.reset_streaming(self._mask([slot]))
        self._generator.reset_streaming(self._mask([slot]))
        self._prompts[slot].clear()
        self._just_forced.discard(slot)
        voice = self._voice
        if request.payload:
            voice = prompts.recorded_voice(
                self._voice_codec, _samples(request.payload).to(self._device)
            )
        if voice:
            text = request.args["instructions"].strip()
            tokens = self._tokenizer.encode(f"<system> {text} <system>") if text else []
            self._prompts[slot].extend(prompts.prompt(voice, tokens))
        request.reply(prompt_frames=len(self._prompts[slot]))

    def step(self, request: Request) -> None:
        slots = request.args["slots"]
        heard = _samples(request.payload).view(len(slots), -1)
        spoken, tokens = self._step(slots, request.args["muted"], heard)
        pieces = ["" if t < 0 or t in _NOT_TEXT else self._tokenizer.id_to_piece(t) for t in tokens]
        texts = [piece.replace("▁", " ") for piece in pieces]
        request.reply(spoken.float().cpu().numpy().astype("<f4").tobytes(), texts=texts)

    def _step(self, slots: list[int], muted: list[bool], heard: Any) -> tuple[Any, list[int]]:
        """Each row's audio and text token. A row with nothing to say yet gets silence and -1."""
        prompted = self._mask([slot for slot in slots if self._prompts[slot]])
        self._force(slots, muted)
        running = self._mask(slots)
        # The codec sits a prompt out, so it meets the caller in a fresh state.
        self._mimi.set_exec_mask(running & ~prompted)
        audio = torch.zeros(self._slots, 1, self._mimi.frame_size, device=self._device)
        audio[slots, 0] = heard.to(self._device)
        tone = torch.tensor(prompts.TONE, device=self._device)[:, None]
        codes = torch.where(prompted[:, None, None], tone, self._mimi.encode(audio))

        self._generator.set_exec_mask(running)
        tokens = self._generator.step(codes)
        # Masked rows, and the first step after a reset, give -2, which the codec cannot decode.
        speaking = (tokens >= 0).all(dim=1)[:, 0] & ~prompted
        self._mimi.set_exec_mask(speaking)
        spoken = self._mimi.decode(tokens[:, 1:].clamp(min=0))[:, 0] * speaking[:, None]
        return spoken[slots], torch.where(speaking, tokens[:, 0, 0], -1)[slots].tolist()

    def _force(self, slots: list[int], muted: list[bool]) -> None:
        self._forced.zero_()
        self._embedded.zero_()
        for slot, is_muted in zip(slots, muted, strict=True):
            if not (self._prompts[slot] or is_muted):
                # The codes that lag a frame still belong to the last forced one, which was silent.
                if slot in self._just_forced:
                    self._just_forced.remove(slot)
                    self._forced[slot, 2:] = True
                    self._forced_tokens[slot, 1:] = torch.tensor(prompts.SILENCE)
                continue
            self._just_forced.add(slot)
            forced = self._prompts[slot].popleft() if self._prompts[slot] else _MUTED
            self._forced[slot] = True
            self._forced_tokens[slot] = torch.tensor([forced.text, *forced.codes])
            if forced.embedding is not None:
                self._embedded[slot] = True
                self._embeddings[slot, 0] = forced.embedding

    def _overwrite(self, sampled: Any, columns: slice) -> None:
        sampled.copy_(
            torch.where(self._forced[:, columns], self._forced_tokens[:, columns], sampled)
        )

    def _replace_input(self, module: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return (torch.where(self._embedded, self._embeddings, inputs[0]), *inputs[1:])

    def _mask(self, slots: list[int]) -> Any:
        return torch.tensor([slot in slots for slot in range(self._slots)], device=self._device)


def _samples(payload: bytes) -> Any:
    return torch.from_numpy(np.frombuffer(payload, "<f4").copy())
