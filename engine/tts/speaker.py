"""The text-to-speech stage: text, clauses, talker, chunk controller, code2wav, 24 kHz audio."""

import logging
import re
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Hashable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.clock import Clock, MonotonicClock
from antiphon.engine.compute import Due, at_once
from antiphon.engine.errors import InvalidInput
from antiphon.engine.runtime.retry import RETRY_AFTER_S, worth_retrying
from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.casting import Casting, cast
from antiphon.engine.tts.chunking import ChunkController, PlaybackCursor, choose_policy
from antiphon.engine.tts.speech import SpeechChunk, SpeechOptions, Word
from antiphon.engine.tts.text.clauses import Boundary, Clause, ClauseSplitter
from antiphon.engine.tts.text.normalize import (
    CONTEXT_WORDS,
    Normalizer,
    in_own_script,
    spoken_words,
)
from antiphon.engine.tts.text.pronunciations import Pronunciations, read_pronunciations
from antiphon.engine.tts.trim import SilenceTrimmer
from antiphon.engine.tts.voice import Segment, Voice

log = logging.getLogger(__name__)

_PAUSE_S = {Boundary.SENTENCE: 0.26, Boundary.COMMA: 0.1, Boundary.CUT: 0.0}
_LONGEST_PAUSE_S = 0.4
_MOST_BREAKS_S = 60.0
"""All the SSML breaks of one text together. Any further ones are left out."""
_HURRY_AFTER_S = 0.45
"""Once more of a reply is this far overdue, the voice speaks what words it has."""
_MOST_REHEARSED = 32
_WARM_UP_TEXT = "This sentence warms the voice up, and shows how fast it runs."


@dataclass(frozen=True)
class Pace:
    """How fast a back end must run for a call to have no gaps."""

    most_cost: float
    """Seconds of work for each second of speech."""
    remedy: str


_STREAMING = Pace(1.0, "choose a lighter voice or a faster machine")


class Speaker:
    """Speaks with any of its voices, of which the first is the default."""

    def __init__(
        self,
        voices: Sequence[Voice],
        settings: TtsSettings,
        clock: Clock | None = None,
        to_warm: Sequence[Voice] | None = None,
        pace: Pace = _STREAMING,
        normalizer: Normalizer = spoken_words,
    ) -> None:
        """Where voices share their weights, `to_warm` names one of each kind."""
        self.voices = tuple(voices)
        self._to_warm = self.voices if to_warm is None else to_warm
        self._settings = settings
        self._clock = clock or MonotonicClock()
        self._pace = pace
        self._normalizer = normalizer
        self._streams = 0
        self._rehearsed: dict[Hashable, list[SpeechChunk]] = {}
        """First clauses that were voiced ahead of need, oldest first."""
        file = settings.pronunciations
        self._pronunciations = Pronunciations(read_pronunciations(file) if file else ())

    def cast(self, options: SpeechOptions) -> Casting:
        """The voice that `speak` will use, and notes on what it will not follow."""
        return cast(self.voices, options)

    async def warm_up(self) -> None:
        """Pays each voice's first-call costs now, and warns of one that cannot keep up."""
        for voice in self._to_warm:
            options = SpeechOptions(voice=voice.name)
            async for _ in self.speak("Hello.", options):
                pass
            started = self._clock.now()
            samples = sum([len(chunk.audio) async for chunk in self.speak(_WARM_UP_TEXT, options)])
            cost = (self._clock.now() - started) * OUTPUT_RATE / max(samples, 1)
            if cost > self._pace.most_cost:
                log.warning(
                    "voice %s needs %.1f s for each second of speech, so calls will have gaps; %s",
                    voice.name,
                    cost,
                    self._pace.remedy,
                )

    async def rehearse(self, guess: str, options: SpeechOptions, due: Due) -> None:
        """Voices the first clause of a guessed reply, for `speak` to use if the guess is right."""
        clauses = [*ClauseSplitter(hurry=True).push(guess)][:1]
        voice = self.cast(options).voice
        pronunciations = self._pronunciations.with_entries(options.pronunciations)
        for clause in clauses:
            script = self._script(clause, (), voice, options, pronunciations)
            key = _key(clause, script, options)
            if any(script) and key and key not in self._rehearsed:
                chunks = self._say(clause, script, 0.0, voice, options, due)
                async with aclosing(chunks):
                    self._rehearsed[key] = [chunk async for chunk in chunks]
                if len(self._rehearsed) > _MOST_REHEARSED:
                    del self._rehearsed[next(iter(self._rehearsed))]

    async def speak(
        self,
        text: str | AsyncIterable[str],
        options: SpeechOptions = SpeechOptions(),  # noqa: B008 (frozen)
        due: Due = at_once,
    ) -> AsyncGenerator[SpeechChunk]:
        """Options that no voice can follow fall back, and `cast` tells how."""
        if not 0.25 <= options.speed <= 4:
            raise InvalidInput("speed must be between 0.25 and 4")
        voice = self.cast(options).voice
        position_s = 0.0
        pause_s = 0.0
        breaks_left_s = _MOST_BREAKS_S
        said: tuple[str, ...] = ()
        pronunciations = self._pronunciations.with_entries(options.pronunciations)

        def running_dry() -> bool:
            return position_s > 0 and self._clock.now() > due() + _HURRY_AFTER_S

        self._streams += 1
        try:
            async with aclosing(_clauses(text, running_dry)) as clauses:
                async for clause in clauses:
                    # Clauses with nothing to say wait for no voice, and there may be thousands.
                    await anyio.lowlevel.checkpoint()
                    script = self._script(clause, said, voice, options, pronunciations)
                    said = (*said, *clause.words)[-CONTEXT_WORDS:]
                    if any(script):
                        # A pause is sent once more speech is certain, so no reply ends in silence.
                        if pause := round(pause_s * OUTPUT_RATE):
                            position_s += pause / OUTPUT_RATE
                            yield SpeechChunk(silence(pause))
                        chunks = self._with_retry(
                            partial(self._say, clause, script, position_s, voice, options, due)
                        )
                        async with aclosing(chunks):
                            async for chunk in chunks:
                                position_s += len(chunk.audio) / OUTPUT_RATE
                                yield chunk
                        pause_s = min(_PAUSE_S[clause.ending] / options.speed, _LONGEST_PAUSE_S)
                    else:
                        words = tuple(Word(word, position_s, position_s) for word in clause.words)
                        yield SpeechChunk(silence(), words)
                    if clause.break_s is not None:
                        # It takes the place of the pause that the punctuation would get.
                        pause_s = 0.0
                        break_s = min(clause.break_s, breaks_left_s)
                        breaks_left_s -= break_s
                        pause = round(break_s * OUTPUT_RATE)
                        position_s += pause / OUTPUT_RATE
                        yield SpeechChunk(silence(pause))
        finally:
            self._streams -= 1

    def _script(
        self,
        clause: Clause,
        said: tuple[str, ...],
        voice: Voice,
        options: SpeechOptions,
        pronunciations: Pronunciations,
    ) -> list[str]:
        language = voice.language or options.language
        spoken = self._normalizer(clause.words, language, said, pronunciations)
        return _with_tune(in_own_script(spoken, voice.language), clause.ending)

    async def _with_retry(
        self, say: Callable[[], AsyncGenerator[SpeechChunk]]
    ) -> AsyncGenerator[SpeechChunk]:
        """A clause that fails before its first sound is tried once more."""
        began_at = self._clock.now()
        for may_retry in (True, False):
            try:
                async with aclosing(say()) as chunks:
                    async for chunk in chunks:
                        may_retry = False
                        yield chunk
                return
            except Exception as error:
                if not (may_retry and worth_retrying(error, self._clock.now() - began_at)):
                    raise
            await anyio.sleep(RETRY_AFTER_S)

    async def _say(
        self,
        clause: Clause,
        script: Sequence[str],
        start_s: float,
        voice: Voice,
        options: SpeechOptions,
        due: Due,
    ) -> AsyncGenerator[SpeechChunk]:
        """One clause, trimmed and resampled. Its words go with its first audio."""
        if not start_s and (rehearsed := self._rehearsed.get(_key(clause, script, options))):
            for chunk in rehearsed:
                yield chunk
            return
        trimmer = SilenceTrimmer(voice.sample_rate)
        resampler = Resampler(voice.sample_rate, OUTPUT_RATE)
        async with voice.open(script, options, due) as segment:

            def timed_words() -> tuple[Word, ...]:
                trimmed_s = trimmer.dropped / voice.sample_rate
                times = [start_s + max(0.0, at - trimmed_s) for at in segment.word_starts]
                return tuple(map(Word, clause.words, [start_s, *times[1:]], times[1:]))

            begun = False
            async with aclosing(self._decode(segment, voice)) as chunks:
                async for samples in chunks:
                    if len(audio := resampler.push(trimmer.push(samples))):
                        yield SpeechChunk(audio, () if begun else timed_words())
                        begun = True
            if len(audio := resampler.flush()) or not begun:
                yield SpeechChunk(audio, () if begun else timed_words())

    async def _decode(self, segment: Segment[Any], voice: Voice) -> AsyncGenerator[Samples]:
        """Talker to code2wav, on a clock that stands still while the reader holds a chunk."""
        controller = ChunkController[Any](
            choose_policy(self._settings, voice.framing, self._streams)
        )
        cursor = PlaybackCursor()
        sizes = []
        held_s = 0.0

        def now() -> float:
            return self._clock.now() - held_s

        async def chunks() -> AsyncGenerator[list[Any]]:
            async with aclosing(segment.talk()) as frames:
                async for frame in frames:
                    if chunk := controller.push(frame, now()):
                        yield chunk
            if chunk := controller.flush():
                yield chunk

        async with aclosing(chunks()) as ready:
            async for chunk in ready:
                samples = await segment.code2wav(chunk)
                sizes.append(len(chunk))
                cursor.arrive(len(samples) / voice.sample_rate, now())
                handed_over = self._clock.now()
                yield samples
                held_s += self._clock.now() - handed_over
        log.debug("segment: chunks of %s frames, underrun %.0f ms", sizes, cursor.underrun_s * 1000)


async def _clauses(
    text: str | AsyncIterable[str], running_dry: Callable[[], bool]
) -> AsyncGenerator[Clause]:
    splitter = ClauseSplitter(hurry=not isinstance(text, str))
    if isinstance(text, str):
        for clause in splitter.push(text):
            yield clause
    else:
        async for piece in text:
            for clause in splitter.push(piece, running_dry()):
                yield clause
    for clause in splitter.flush():
        yield clause


def _key(clause: Clause, script: Sequence[str], options: SpeechOptions) -> Hashable:
    """All that a clause's sound depends on. Options ignore a cloned voice, so that has no key."""
    return (tuple(clause.words), tuple(script), options) if options.ref_audio is None else None


def _with_tune(script: list[str], ending: Boundary) -> list[str]:
    """The spoken words, closed by the mark that gives the clause its tune."""
    last = max((at for at, word in enumerate(script) if word), default=None)
    if last is not None and not re.search(r"[.,;:!?。！？，、；]$", script[last]):
        # Without a comma, a voice lets its pitch fall as if the sentence were over.
        script[last] += "." if ending is Boundary.SENTENCE else ","
    return script
