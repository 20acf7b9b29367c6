"""Shares the work of recognition between Parakeet and a small Whisper.

Parakeet makes far fewer errors, but costs three times as much, knows only European languages, does
not say which one it heard, and is poor at a lone "stop" or "no". Whisper fills those gaps.
"""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace

from antiphon.engine.asr.base import PostProcessor, Recognition, TranscribeOptions, recognize
from antiphon.engine.asr.parakeet.recognizer import Parakeet
from antiphon.engine.asr.whisper.recognizer import Whisper
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.compute import Due
from antiphon.engine.language.codes import language_code
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.language.words import words_of

_ONE_WORD_S = 1.3
"""Audio of up to this length, with the quiet that a call leaves around it, is about one word."""
_ENOUGH_TO_TELL_LANGUAGE = 4 * INPUT_RATE


@dataclass(frozen=True)
class ParakeetWithWhisper:
    parakeet: Parakeet
    whisper: Whisper
    saves_cpu: bool
    """Whisper makes the partial transcripts, of which a call needs about one a second."""

    post_processor = PostProcessor

    def check(self, options: TranscribeOptions) -> None:
        if not self.parakeet.languages.issuperset(map(language_code, options.possible_languages)):
            self.whisper.check(options)

    async def decode(
        self, audio: Samples, options: TranscribeOptions, due: Due
    ) -> AsyncGenerator[Recognition]:
        self.check(options)
        if options.partial and self.saves_cpu:
            heard = await recognize(self.whisper, audio, options, due)
            yield replace(heard, rough=heard.language in self.parakeet.languages)
        else:
            yield await self._carefully(audio, options, due)

    async def _carefully(self, audio: Samples, options: TranscribeOptions, due: Due) -> Recognition:
        quick = None
        language = options.language
        if len(audio) <= _ONE_WORD_S * INPUT_RATE:
            quick = await recognize(self.whisper, audio, options, due)
            if _is_everyday_word(quick):
                return quick
            language = quick.language
        if not language:
            start = audio[:_ENOUGH_TO_TELL_LANGUAGE]
            language = await self.whisper.detect_language(start, options, due)
        options = replace(options, language=language_code(language))
        if options.language not in self.parakeet.languages:
            return quick or await recognize(self.whisper, audio, options, due)
        heard = await self.parakeet.recognize(audio, options, due)
        # Parakeet may reduce a short phrase to "Oh", which a call would dismiss as a noise.
        if not all(map(lexicon_for(language).sounds.fullmatch, words_of(heard.text))):
            return heard
        second_opinion = quick or await recognize(self.whisper, audio, options, due)
        return second_opinion if second_opinion.text else heard


def _is_everyday_word(heard: Recognition) -> bool:
    lexicon = lexicon_for(heard.language)
    phrases = lexicon.backchannels + lexicon.stop_phrases + lexicon.short_turns
    return words_of(heard.text) in map(words_of, phrases + lexicon.continue_phrases)
