"""The MiniCPM-o 4.5 worker. The conversation's state sits on the model, so it holds one at a time.

The model has no calls for an interruption or for listening on demand, so those reach into its
attributes. `_INTERNALS` lists them, and a revision that lacks one is refused at the start.
"""

import os
import tempfile
from typing import Any

import numpy as np
import soundfile
import torch
from transformers import AutoModel

from .devices import prepare_torch
from .host import Refused, Request

_RATE = 16_000
_WARM_UP_UNITS = 5
_INTERNALS = (
    "_reset_streaming_state",
    "_reset_token2wav_for_new_turn",
    "_streaming_generate_count",
    "current_turn_ended",
    "decoder",
    "force_listen_count",
    "total_hidden",
    "tts_current_turn_start_time",
    "tts_past_key_values",
    "tts_text_start_pos",
    "turn_eos_token_id",
)


class Program:
    """Owns the model in the worker's process."""

    def __init__(self, request: Request) -> None:
        args = request.args
        self._model = AutoModel.from_pretrained(
            args["folder"],
            trust_remote_code=True,
            init_vision=False,
            attn_implementation="sdpa",
            torch_dtype=prepare_torch(args["device"], args["threads"]),
        )
        self._model.eval().to(args["device"])
        self._duplex = self._model.as_duplex(sliding_window_mode=args["window"])
        if missing := [name for name in _INTERNALS if not hasattr(self._duplex, name)]:
            raise Refused(
                f"this revision of its code has no {', '.join(missing)}; "
                "choose another with --duplex-revision"
            )
        self._voice_path: str | None = None
        self._warm_up()
        request.reply()

    def begin(self, request: Request) -> None:
        self._prepare(request.args["instructions"], _samples(request.payload))
        request.reply()

    def step(self, request: Request) -> None:
        result = self._step(_samples(request.payload), **request.args)
        # Listening gives a second of zeros, and speaking may give None.
        audio = None if result["is_listen"] else result["audio_waveform"]
        request.reply(
            b"" if audio is None else np.asarray(audio, "<f4").tobytes(),
            listen=bool(result["is_listen"]),
            text=result["text"],
            end_of_turn=bool(result["end_of_turn"]),
        )

    def end(self, request: Request) -> None:
        self._forget()

    def _warm_up(self) -> None:
        hiss = np.random.default_rng(0).normal(0, 0.01, _RATE).astype(np.float32)
        self._prepare("", hiss)
        # To hiss alone the model would only listen, and leave the vocoder cold for the first reply.
        for unit in range(_WARM_UP_UNITS):
            text = "" if unit else "Say hello."
            result = self._step(hiss, force_listen=False, interrupt=False, text=text)
            if not result["is_listen"] and result["audio_waveform"] is not None:
                break
        self._forget()

    def _forget(self) -> None:
        # `prepare` alone would keep the audio encoder's cache of the caller before.
        self._model.reset_session()
        self._duplex._reset_streaming_state()
        self._duplex.decoder.reset()

    def _prepare(self, instructions: str, voice: Any) -> None:
        self._forget()
        # The vocoder only takes a path. It reads the file once, so the file need not stay.
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            self._voice_path = os.path.join(folder, "voice.wav")
            soundfile.write(self._voice_path, voice, _RATE)
            self._duplex.prepare(
                prefix_system_prompt=instructions, ref_audio=voice, prompt_wav_path=self._voice_path
            )

    def _step(self, audio: Any, force_listen: bool, interrupt: bool, text: str) -> Any:
        duplex = self._duplex
        heard = duplex.streaming_prefill(audio_waveform=audio, text_list=[text] if text else None)
        if not heard["success"]:
            raise RuntimeError(f"the model refused a unit: {heard['reason']}")
        # A listen forced into an open turn would only pause it, so that ends the turn as well.
        if (interrupt or force_listen) and not duplex.current_turn_ended:
            self._end_turn()
        # The model listens by force while it has made fewer units than this.
        muted = force_listen or interrupt
        duplex.force_listen_count = duplex._streaming_generate_count + 1 if muted else 0
        result = duplex.streaming_generate(prompt_wav_path=self._voice_path)
        # A record of every token spoken, which nothing reads and no window trims.
        duplex.total_hidden.clear()
        return result

    def _end_turn(self) -> None:
        """The model's own `set_break_event` only pauses a turn, and drops the caller's audio."""
        duplex = self._duplex
        with torch.no_grad():
            duplex.decoder.feed(duplex.decoder.embed_token(duplex.turn_eos_token_id))
        duplex.current_turn_ended = True
        duplex.tts_text_start_pos = 0
        duplex.tts_past_key_values = None
        duplex.tts_current_turn_start_time = None
        duplex._reset_token2wav_for_new_turn()


def _samples(payload: bytes) -> Any:
    return np.frombuffer(payload, "<f4").copy()
