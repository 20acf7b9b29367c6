"""Qwen3-ASR: an audio encoder in front of a language model, which writes the words out."""

import math
import threading
from collections.abc import AsyncGenerator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import Qwen3ASRForConditionalGeneration, Qwen3ASRProcessor

from antiphon.engine.asr.base import Recognition, TranscribeOptions
from antiphon.engine.asr.loops import repeated_tokens
from antiphon.engine.asr.qwen3.header import Qwen3Header
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.compute import Compute, Due
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.language.codes import LANGUAGE_NAMES, language_code
from antiphon.engine.language.markup import inert
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.torch_models import Stepper, load_model

_TOKENS_AT_LEAST = 64
_TOKENS_PER_S = 24
_LOOP_TOKENS = 40
"""More repetition than this is the model's, not the caller's."""
_LONGEST_CONTEXT = 2000


def load_qwen3_asr(source: str, compute: Compute, device: str) -> "Qwen3Asr":
    folder = hub.fetch(source, ["*.json", "*.txt", "*.jinja", "model*.safetensors"])
    try:
        return Qwen3Asr(folder, compute, device)
    except (SetupError, OSError, ValueError) as error:
        if source.startswith("Qwen/") and not source.endswith("-hf"):
            raise SetupError(f"{source} is not in transformers' format; use {source}-hf") from error
        raise SetupError(f"cannot load {source} as Qwen3-ASR: {error}") from error


class _Header(Qwen3Header):
    def flush(self) -> str:
        """The header names the language, and the rest of the server goes by codes."""
        self.language = self.language and language_code(self.language)
        return super().flush()


class Qwen3Asr:
    """Owns the loaded model, which all calls share."""

    post_processor = _Header

    def __init__(self, folder: Path, compute: Compute, device: str) -> None:
        model = load_model(Qwen3ASRForConditionalGeneration, folder, device, compute.threads)
        self._stepper = Stepper(model)
        self._compute = compute
        self._processor = Qwen3ASRProcessor.from_pretrained(folder)
        # Encoding changes the tokenizer's padding, which it does not allow from two threads.
        self._tokenizer_lock = threading.Lock()
        stops = model.generation_config.eos_token_id or model.config.eos_token_id
        self._stops = set(np.ravel(stops).tolist())

    def check(self, options: TranscribeOptions) -> None:
        for language in options.possible_languages:
            if language_code(language) not in LANGUAGE_NAMES:
                raise InvalidInput(
                    f"language {language[:20]!r} is not one that Qwen3-ASR knows; "
                    f"choose from {', '.join(LANGUAGE_NAMES)}"
                )

    async def decode(
        self, audio: Samples, options: TranscribeOptions, due: Due
    ) -> AsyncGenerator[Recognition]:
        """One job for each token, so that more urgent work gets in between."""
        self.check(options)
        language = language_code(options.language) if options.language else None
        cap = _TOKENS_AT_LEAST + len(audio) * _TOKENS_PER_S // INPUT_RATE
        tokens: list[int] = []
        shown = ""
        log_probability = 0.0
        job = partial(self._hear, audio, language, options.context())
        while len(tokens) < cap and repeated_tokens(tokens) < _LOOP_TOKENS:
            token, score, cache, text = await self._compute.run(job, due)
            log_probability += score
            confidence = math.exp(log_probability / (len(tokens) + 1))
            if token in self._stops:
                yield Recognition("", language, confidence)
                return
            tokens.append(token)
            # A token can end in the middle of a character.
            whole = text.replace("\ufffd", "")
            if len(whole) > len(shown):
                yield Recognition(whole[len(shown) :], language, confidence)
                shown = whole
            job = partial(self._write, tokens[-1:], cache, tokens)
        yield Recognition("", language, confidence=0.0)

    def _hear(self, audio: Samples, language: str | None, context: str) -> "_Step":
        with self._tokenizer_lock:
            request = self._processor.apply_transcription_request(
                audio,
                language=LANGUAGE_NAMES[language] if language else None,
                prompt=inert(context[-_LONGEST_CONTEXT:]) or None,
            )
        model = self._stepper.model
        return self._write(
            request["input_ids"][0].tolist(),
            cache=None,
            written=[],
            input_features=request["input_features"].to(model.device, model.dtype),
            input_features_mask=request["input_features_mask"].to(model.device),
        )

    def _write(self, unread: list[int], cache: Any, written: list[int], **audio: Any) -> "_Step":
        logits, cache = self._stepper.read(unread, cache, **audio)
        score, token = logits.log_softmax(0).max(0)
        with self._tokenizer_lock:
            text = self._processor.tokenizer.decode(
                [*written, int(token)], skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
        return int(token), float(score), cache, text


_Step = tuple[int, float, Any, str]
"""The next token, its log probability, the cache, and all the text so far."""
