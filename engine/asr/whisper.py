"""Whisper on CTranslate2, at a cost that follows the audio's length.

Whisper was trained on 30 s windows, and encoding one takes most of its time. Given a shorter
window it fails to notice the end and repeats itself. So only the audio and a short margin are
encoded, and the rest of the window is filled with the encoding of silence, computed once.
"""

import math
import os
from collections.abc import AsyncGenerator, Callable
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from antiphon.engine import hub
from antiphon.engine.asr.base import PostProcessor, Recognition, TranscribeOptions
from antiphon.engine.asr.loops import without_loop
from antiphon.engine.audio.mel import log_mel
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.compute import Compute, Due
from antiphon.engine.errors import InvalidInput

RECIPE = "whisper-int8"

_WINDOW_S = 30
_MARGIN_S = 2
_SHORTEST_WINDOW_S = 8
_PROMPT_TOKENS = 64


def load_whisper(source: str, cache_dir: Path, compute: Compute, device: str = "cpu") -> "Whisper":
    def convert(target: Path) -> None:
        checkpoint = hub.fetch(source, ["*.json", "*.txt", "model*.safetensors"])
        hub.run_converter(source, "antiphon.engine.asr.whisper_convert", checkpoint, target)

    return Whisper(hub.converted(cache_dir, RECIPE, source, convert), compute, device)


class Whisper:
    post_processor = PostProcessor

    def __init__(self, folder: Path, compute: Compute, device: str = "cpu") -> None:
        # OpenMP's default is to spin for long, which takes seconds when a core is in other hands.
        os.environ.setdefault("GOMP_SPINCOUNT", "20000")
        import ctranslate2

        self._compute, self._view = compute, ctranslate2.StorageView.from_array
        self._model = ctranslate2.models.Whisper(
            str(folder),
            device=device,
            compute_type="int8",
            intra_threads=compute.threads,
            inter_threads=compute.lanes,
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.encode_special_tokens = True
        # Silence as Whisper met it in training: zeros, after some sound that sets the level.
        hiss = np.random.default_rng(0).normal(0, 0.02, INPUT_RATE // 2).astype(np.float32)
        self._encoded_silence = self._encode(hiss, _WINDOW_S)

    def check(self, options: TranscribeOptions) -> None:
        if options.language and self._language_token(options.language) is None:
            raise InvalidInput(
                f"language {options.language[:20]!r} is not one that Whisper knows; "
                "use an ISO 639-1 code such as 'en'"
            )

    async def decode(
        self, audio: Samples, options: TranscribeOptions, due: Due
    ) -> AsyncGenerator[Recognition]:
        self.check(options)
        seconds = len(audio) / INPUT_RATE
        window = await self._compute.run(lambda: self._encode_window(audio), due)
        yield await self._compute.run(lambda: self._read(window, seconds, options), due)

    def _encode_window(self, audio: Samples) -> Any:
        seconds = max(_SHORTEST_WINDOW_S, math.ceil(len(audio) / INPUT_RATE + _MARGIN_S))
        heard = self._encode(audio, min(seconds, _WINDOW_S))
        whole = np.concatenate([heard, self._encoded_silence[:, heard.shape[1] :]], axis=1)
        return self._view(whole)

    def _encode(self, audio: Samples, seconds: int) -> Samples:
        mel = log_mel(audio, seconds, self._model.n_mels)
        features = self._view(mel[None])
        return np.array(self._model.encode(features, to_cpu=True), np.float32)

    def _read(self, window: Any, seconds: float, options: TranscribeOptions) -> Recognition:
        language = _code(options.language) if options.language else self._detect(window, seconds)
        prompt = self._prompt(language, options.prompt)
        # Nobody speaks faster than this, so reaching the cap means a loop.
        cap = min(220, int(12 + seconds * (8 if language == "en" else 20)))
        result = self._model.generate(
            window,
            [prompt],
            beam_size=1,
            max_length=max(2 * cap, cap + len(prompt)),  # CTranslate2 generates at most half
            length_penalty=0,
            return_scores=True,
            return_no_speech_prob=True,
        )[0]
        tokens = result.sequences_ids[0]
        log_probability = result.scores[0] / (len(tokens) + 1)
        looped = len(tokens) >= cap
        if result.no_speech_prob > 0.5 and (looped or log_probability < -0.8):
            return Recognition("", language)
        text = self._tokenizer.decode(without_loop(tokens) if looped else tokens)
        confidence = 0.0 if looped else math.exp(log_probability)
        return Recognition(text.replace("\ufffd", "").strip(), language, confidence)

    def _detect(self, window: Any, seconds: float) -> str:
        if not self._model.is_multilingual:
            return "en"
        token, probability = self._model.detect_language(window)[0][0]
        # One word sounds like some word of many languages.
        return str(token[2:-2]) if probability > (0.9 if seconds < 2 else 0.5) else "en"

    def _prompt(self, language: str, context: str | None) -> list[int]:
        special: Callable[[str], Any] = self._tokenizer.token_to_id
        prompt = []
        if context and context.strip():
            words = self._tokenizer.encode(" " + context.strip(), add_special_tokens=False)
            prompt += [special("<|startofprev|>"), *words.ids[-_PROMPT_TOKENS:]]
        prompt.append(special("<|startoftranscript|>"))
        if self._model.is_multilingual:
            prompt += [special(f"<|{language}|>"), special("<|transcribe|>")]
        return [*prompt, special("<|notimestamps|>")]

    def _language_token(self, language: str) -> int | None:
        code = _code(language)
        known = code.isascii() and code.isalpha() and len(code) <= 3
        return self._tokenizer.token_to_id(f"<|{code}|>") if known else None


def _code(language: str) -> str:
    """'en-US' is 'en'."""
    return language.replace("_", "-").split("-")[0].lower()
