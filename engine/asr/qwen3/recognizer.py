"""Qwen3-ASR: an audio encoder in front of a language model, which writes the words out."""

import math
import threading
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from transformers import Qwen3ASRForConditionalGeneration, Qwen3ASRProcessor

from antiphon.engine.asr.base import Recognition, TranscribeOptions
from antiphon.engine.asr.loops import repeated_tokens
from antiphon.engine.asr.qwen3.header import Qwen3Header
from antiphon.engine.asr.qwen3.network import CONTEXT, Clip, Decoder, Encoder
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.compute import Compute, Due
from antiphon.engine.compute.pool import run_step
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.language.codes import LANGUAGE_NAMES, language_code
from antiphon.engine.language.markup import inert
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.gpu import report_slots
from antiphon.engine.runtime.torch_models import load_model
from antiphon.engine.slots.cache import Past
from antiphon.engine.slots.runner import Row

_TOKENS_AT_LEAST = 64
_TOKENS_PER_S = 24
_LOOP_TOKENS = 40
"""More repetition than this is the model's, not the caller's."""
_LONGEST_CONTEXT = 2000
_CONTEXT_TOKENS = 800
"""The end of the context is kept, within both limits, so that the transcript has room."""


def load_qwen3_asr(source: str, compute: Compute, lanes: Compute, device: str) -> "Qwen3Asr":
    folder = hub.fetch(source, ["*.json", "*.txt", "*.jinja", "model*.safetensors"])
    try:
        model = load_model(Qwen3ASRForConditionalGeneration, folder, device, compute.threads)
        return Qwen3Asr(model, Qwen3ASRProcessor.from_pretrained(folder), compute, lanes)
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
    """The recognizer, which all calls share. The model's passes run in `lanes`."""

    post_processor = _Header

    def __init__(self, model: Any, processor: Any, compute: Compute, lanes: Compute) -> None:
        self._encoder, self._decoder = Encoder(model), Decoder(model)
        self._compute, self._lanes = compute, lanes
        self._processor = processor
        # Encoding changes the tokenizer's padding, which it does not allow from two threads.
        self._processor_lock = threading.Lock()
        self._tokenizer = Tokenizer.from_str(processor.tokenizer.backend_tokenizer.to_str())
        stops = model.generation_config.eos_token_id or model.config.eos_token_id
        self._stops = set(np.ravel(stops).tolist())
        runner = self._decoder.runner
        report_slots("Qwen3-ASR", runner.slots, runner.graphs.failure)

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
        clip = await self._compute.run(partial(self._clip, audio, language, options.context()), due)
        inputs = await run_step(self._lanes, self._encoder, clip, due)
        cap = _TOKENS_AT_LEAST + len(audio) * _TOKENS_PER_S // INPUT_RATE
        cap = min(cap, CONTEXT - len(inputs))
        past, start, piece = Past(), 0, self._decoder.runner.piece
        while len(inputs) > piece:
            await run_step(self._lanes, self._decoder, Row(past, start, inputs[:piece]), due)
            start, inputs = start + piece, inputs[piece:]
        tokens: list[int] = []
        shown = ""
        log_probability = 0.0
        while len(tokens) < cap and repeated_tokens(tokens) < _LOOP_TOKENS:
            result = await run_step(self._lanes, self._decoder, Row(past, start, inputs), due)
            token, score = int(result.on_host[0]), float(result.on_host[1])
            start, inputs = start + len(inputs), result.on_device
            log_probability += score
            confidence = math.exp(log_probability / (len(tokens) + 1))
            if token in self._stops:
                yield Recognition("", language, confidence)
                return
            tokens.append(token)
            # A token can end in the middle of a character.
            whole = self._tokenizer.decode(tokens).replace("\ufffd", "")
            if len(whole) > len(shown):
                yield Recognition(whole[len(shown) :], language, confidence)
                shown = whole
        yield Recognition("", language, confidence=0.0)

    def _clip(self, audio: Samples, language: str | None, context: str) -> Clip:
        context = inert(context[-_LONGEST_CONTEXT:])
        offsets = self._tokenizer.encode(context, add_special_tokens=False).offsets
        if len(offsets) > _CONTEXT_TOKENS:
            context = context[offsets[-_CONTEXT_TOKENS][0] :]
        with self._processor_lock:
            request = self._processor.apply_transcription_request(
                audio,
                language=LANGUAGE_NAMES[language] if language else None,
                prompt=context or None,
            )
        features, mask = request["input_features"][0], request["input_features_mask"][0]
        return Clip(request["input_ids"][0], features.T, mask)
