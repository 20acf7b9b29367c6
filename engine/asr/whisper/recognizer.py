"""Whisper as a recognizer: its prompt, its languages, and when not to believe it."""

import json
import math
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from antiphon.engine.asr.base import PostProcessor, Recognition, TranscribeOptions
from antiphon.engine.asr.loops import repeated_tokens, without_loop
from antiphon.engine.asr.whisper import alignment
from antiphon.engine.asr.whisper.greedy import GreedySearch
from antiphon.engine.asr.whisper.languages import choose_language, most_tokens, whisper_code
from antiphon.engine.asr.whisper.runtime import Decoder, WhisperRuntime
from antiphon.engine.asr.word_times import TimedWord
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute, Due
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.logits import softmax
from antiphon.engine.settings import EngineSettings

RECIPE = "whisper-onnx-int8-2"
CHECKPOINT_FILES = ("*.json", "*.txt", "model*.safetensors")

# The decoder has this many positions, and was trained with up to half of them as a prompt.
_POSITIONS = 448
_PROMPT_TOKENS = 223
# Text that is encoded again for its word times may take a few more tokens.
_ALIGNMENT_ROOM = 16
_LOOP_TOKENS = 48
"""A decode is given up once it has only repeated itself for this long."""


def open_backend(settings: EngineSettings, compute: Compute) -> "Whisper":
    if settings.asr_device == "cuda":
        raise SetupError("Whisper runs on the CPU only. For a GPU, use Parakeet or Qwen3-ASR")
    return load_whisper(settings.asr, settings.cache_dir, compute)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(settings.asr, RECIPE)]


def load_whisper(source: str, cache_dir: Path, compute: Compute) -> "Whisper":
    def convert(target: Path) -> None:
        checkpoint = hub.fetch(source, CHECKPOINT_FILES)
        hub.run_converter(source, "antiphon.engine.asr.whisper.convert", checkpoint, target)

    return Whisper(hub.converted(cache_dir, RECIPE, source, convert), compute)


class Whisper:
    """Owns the loaded model and its tokenizer, which all calls share."""

    post_processor = PostProcessor

    def __init__(self, folder: Path, compute: Compute) -> None:
        settings = json.loads((folder / "whisper.json").read_text("utf-8"))
        self._compute = compute
        self._multilingual = settings["multilingual"]
        self._runtime = WhisperRuntime(folder, settings["bands"], compute.threads)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.encode_special_tokens = True
        self._start = self._special("startoftranscript")
        self._end = self._special("endoftext")
        self._no_speech = self._special("notimestamps") - 1
        self._language_tokens = {
            str(self._tokenizer.id_to_token(token))[2:-2]: token
            for token in range(self._start + 1, self._special("translate"))
        }
        self._suppressed = [token for token in settings["suppressed"] if token < self._end]
        self._blank = [self._end, *self._encoded(" ")]

    def check(self, options: TranscribeOptions) -> None:
        for language in options.possible_languages:
            code = whisper_code(language)
            if code not in self._language_tokens:
                raise InvalidInput(
                    f"language {language[:20]!r} is not one that Whisper knows; "
                    "use an ISO 639-1 code such as 'en'"
                )
            if code != "en" and not self._multilingual:
                raise InvalidInput(f"this Whisper model knows only English, not {language[:20]!r}")

    async def decode(
        self, audio: Samples, options: TranscribeOptions, due: Due
    ) -> AsyncGenerator[Recognition]:
        """Each step is a job of its own, so a reading that is no longer wanted stops at once."""
        self.check(options)
        seconds = len(audio) / INPUT_RATE
        run = self._compute.run
        decoder = await run(lambda: self._runtime.listen(audio), due)
        language = whisper_code(options.language or "")
        language = language or await run(lambda: self._detect(decoder, options, seconds), due)
        prompt = self._prompt(language, options.prompt)
        cap = min(most_tokens(language, seconds), _POSITIONS - len(prompt) - _ALIGNMENT_ROOM)
        guess = self._encoded(f" {options.guess}") if options.guess else []
        search = GreedySearch(guess, self._end, cap)
        no_speech = await run(lambda: self._begin(decoder, prompt, search), due)
        while not search.done and repeated_tokens(search.tokens) < _LOOP_TOKENS:
            await run(lambda: self._go_on(decoder, len(prompt), search), due)
        heard = self._judge(search, no_speech, language)
        if options.word_times and heard.text:
            words = await run(lambda: self._align(decoder, prompt, heard.text, seconds), due)
            heard = replace(heard, words=tuple(words))
        yield heard

    async def detect_language(self, audio: Samples, options: TranscribeOptions, due: Due) -> str:
        decoder = await self._compute.run(lambda: self._runtime.listen(audio), due)
        seconds = len(audio) / INPUT_RATE
        return await self._compute.run(lambda: self._detect(decoder, options, seconds), due)

    def _align(
        self, decoder: Decoder, prompt: list[int], text: str, seconds: float
    ) -> list[TimedWord]:
        """Reads the finished text once more. Each token is found where the one before it looked."""
        encoded = self._tokenizer.encode(f" {text}", add_special_tokens=False)
        decoder.forward(len(prompt) - 1, [prompt[-1], *encoded.ids])
        frames = math.ceil(seconds / alignment.FRAME_S)
        starts = alignment.token_starts(decoder.attention[..., :frames])
        return alignment.timed_words(text, [end - 1 for _, end in encoded.offsets], starts)

    def _detect(self, decoder: Decoder, options: TranscribeOptions, seconds: float) -> str:
        if not self._multilingual:
            return "en"
        allowed = [*map(whisper_code, options.languages)] or [*self._language_tokens]
        logits = decoder.forward(0, [self._start])[0]
        chances = softmax(logits[[self._language_tokens[code] for code in allowed]])
        expected = whisper_code(options.expected_language or "")
        if expected not in allowed:
            expected = allowed[0] if options.languages else "en"
        return choose_language(dict(zip(allowed, chances.tolist(), strict=True)), expected, seconds)

    def _begin(self, decoder: Decoder, prompt: list[int], search: GreedySearch) -> float:
        """Reads the prompt, and tells the probability that the audio holds no speech."""
        logits = decoder.forward(0, prompt + search.proposal())
        no_speech = float(softmax(logits[prompt.index(self._start)])[self._no_speech])
        logits[len(prompt) - 1, self._blank] = -np.inf
        search.accept(self._words_only(logits[len(prompt) - 1 :]))
        return no_speech

    def _go_on(self, decoder: Decoder, prompt_length: int, search: GreedySearch) -> None:
        start = prompt_length + len(search.tokens) - 1
        logits = decoder.forward(start, search.tokens[-1:] + search.proposal())
        search.accept(self._words_only(logits))

    def _words_only(self, logits: Samples) -> Samples:
        logits[:, self._suppressed] = -np.inf
        return logits[:, : self._end + 1]

    def _judge(self, search: GreedySearch, no_speech: float, language: str) -> Recognition:
        tokens = search.tokens
        # Speech can fill the window without repeating itself. Its text is then cut short, but true.
        looped = not search.ended and repeated_tokens(tokens) > 0
        log_probability = search.log_probability / (len(tokens) + 1)
        if no_speech > 0.5 and (not search.ended or log_probability < -0.8):
            return Recognition("", language)
        text = self._tokenizer.decode(without_loop(tokens) if looped else tokens)
        confidence = 0.0 if looped else math.exp(log_probability)
        return Recognition(text.replace("\ufffd", "").strip(), language, confidence)

    def _prompt(self, language: str, context: str | None) -> list[int]:
        prompt = []
        if context and context.strip():
            words = self._encoded(" " + context.strip())
            prompt += [self._special("startofprev"), *words[-_PROMPT_TOKENS:]]
        prompt.append(self._start)
        if self._multilingual:
            prompt += [self._special(language), self._special("transcribe")]
        return [*prompt, self._special("notimestamps")]

    def _special(self, name: str) -> int:
        if (token := self._tokenizer.token_to_id(f"<|{name}|>")) is None:
            raise SetupError(f"this Whisper model's tokenizer has no <|{name}|>")
        return token

    def _encoded(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
