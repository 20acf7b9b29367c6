"""Parakeet alone: from audio to text, with each word's time and a confidence."""

import json
import math
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np
from tokenizers import Tokenizer

from antiphon.engine.asr.base import Recognition, TranscribeOptions
from antiphon.engine.asr.hints import terms_of_prompt
from antiphon.engine.asr.parakeet.runtime import Encoder, OnnxDecoder
from antiphon.engine.asr.parakeet.search import Search, Token
from antiphon.engine.asr.parakeet.vocabulary import Hints, Vocabulary
from antiphon.engine.asr.word_times import TimedWord
from antiphon.engine.audio.mel import standardized_log_mel
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.compute import Compute, Due
from antiphon.engine.language.dictated import with_figures
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.language.words import words_of

_FRAME_S = 0.08
_BLANK_PENALTY = 1.0
_SURE = 0.8
_FEW_WORDS = 3
_SHORTEST_AUDIO = round(2 * _FRAME_S * INPUT_RATE)
_IN_LATIN = "cs da de en es et fi fr hr hu it lt lv mt nl pl pt ro sk sl sv".split()
_SCRIPTS = {
    **dict.fromkeys(_IN_LATIN, "Latin"),
    **dict.fromkeys(("bg", "ru", "uk"), "Cyrillic"),
    "el": "Greek",
}
"""The languages of the multilingual model, with the script of each."""


class Parakeet:
    """Owns the loaded model and its vocabulary, which all calls share."""

    def __init__(self, folder: Path, encoder: Encoder, compute: Compute) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        pieces = map(tokenizer.id_to_token, range(config["blank_token_id"]))
        self._vocabulary = Vocabulary([str(piece).replace("▁", " ") for piece in pieces])
        self._encoder = encoder
        self._decoder = OnnxDecoder(folder, config)
        self._bands = config["encoder_config"]["num_mel_bins"]
        self._compute = compute
        self._barred = {script: self._vocabulary.barred(script) for script in {*_SCRIPTS.values()}}
        self._hints = lru_cache(maxsize=64)(self._make_hints)
        self.languages = frozenset(_SCRIPTS if "<|de|>" in self._vocabulary.ids else ["en"])

    async def recognize(self, audio: Samples, options: TranscribeOptions, due: Due) -> Recognition:
        """The language must be one of `languages`.

        The model cannot be told a language, and sometimes takes a short phrase for Russian. It can
        at least be kept to the right script.
        """
        frames = await self._compute.run(partial(self._encode, audio), due)
        tokens = await self._compute.run(partial(self._read, frames, options), due)
        words = self._words(tokens, len(audio) / INPUT_RATE)
        if not words:
            return Recognition("", options.language)
        text = "".join(word.text for word in words).strip()
        if options.word_times:
            return Recognition(text, options.language, _confidence(tokens), words)
        return Recognition(
            with_figures(text, options.language), options.language, _confidence(tokens)
        )

    def _encode(self, audio: Samples) -> Samples:
        audio = np.pad(audio, (0, max(0, _SHORTEST_AUDIO - len(audio))))
        return self._encoder(standardized_log_mel(audio, self._bands))

    def _read(self, frames: Samples, options: TranscribeOptions) -> Sequence[Token]:
        """A second reading of the frames costs a tenth as much as making them did."""

        def read(barred: Samples, terms: tuple[str, ...]) -> Sequence[Token]:
            hints = self._hints(options.prompt or "", terms)
            return Search(self._decoder, self._vocabulary, barred, hints).read(frames)

        barred = self._barred[_SCRIPTS[options.language or "en"]]
        if not (tokens := read(barred, options.hints)):
            # Now and then the model passes over the whole of a short, clear phrase, but narrowly.
            return read(np.append(barred[:-1], np.float32(-_BLANK_PENALTY)), options.hints)
        digits = lexicon_for(options.language).digits
        words = self._plain_words(tokens)
        if may_be_misheard_digits(words, digits, _confidence(tokens)):
            again = read(barred, digits + tuple(map(str.title, digits)))
            others = sum(word not in digits for word in words)
            words = self._plain_words(again)
            if len(words) >= max(others, _FEW_WORDS) and set(words) <= set(digits):
                return again
        return tokens

    def _plain_words(self, tokens: Sequence[Token]) -> list[str]:
        return words_of("".join(self._vocabulary.pieces[token.id] for token in tokens))

    def _make_hints(self, prompt: str, terms: tuple[str, ...]) -> Hints:
        return Hints([*terms_of_prompt(prompt), *terms], self._vocabulary)

    def _words(self, tokens: Sequence[Token], seconds: float) -> tuple[TimedWord, ...]:
        words: list[TimedWord] = []
        for token in tokens:
            text = self._vocabulary.pieces[token.id]
            start_s = token.frame * _FRAME_S
            end_s = min(seconds, (token.frame + token.frames) * _FRAME_S)
            if words and not text.startswith(" "):
                begun = words.pop()
                # A full stop is written some time after the word, and is no part of its sound.
                end_s = end_s if any(map(str.isalnum, text)) else begun.end_s
                text, start_s = begun.text + text, begun.start_s
            words.append(TimedWord(text, min(start_s, end_s), end_s))
        return tuple(word for word in words if word.text.strip())


def may_be_misheard_digits(words: Sequence[str], digits: Sequence[str], confidence: float) -> bool:
    """Bare digits tell little of their language, so an accent makes "one, two" into "Juan, tu"."""
    others = sum(word not in digits for word in words)
    # Amid many digits, the model may even be sure of its "tu".
    is_dictation = len(words) - others > max(others, _FEW_WORDS)
    is_doubtful = confidence < _SURE and others <= max(len(words) / 2, _FEW_WORDS)
    return others > 0 and (is_dictation or is_doubtful)


def _confidence(tokens: Sequence[Token]) -> float:
    """Two of these tokens make about one of Whisper's, for whose scale a call's limits are set."""
    return math.exp(2 * fmean(token.log_probability for token in tokens))
