"""Hibari, a small American English voice whose weights come in its Python package."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import numpy as np

from antiphon.engine.audio.pcm import OUTPUT_RATE
from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute, Due
from antiphon.engine.errors import SetupError
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.finished import FRAMING, FinishedClause, audible_span
from antiphon.engine.tts.speaking_rate import SpeakingRate
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.text.clauses import joined_words


def open_backend(settings: EngineSettings, compute: Compute) -> "HibariVoice":
    if not {settings.voice, *settings.voices} <= {"default", HibariVoice.name}:
        raise SetupError(f"Hibari has one voice, {HibariVoice.name}; unset --voice and --voices")
    return HibariVoice(compute)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return []


class HibariVoice:
    name = "heart"
    language = "en_US"
    hints = frozenset({"speed", "seed"})
    sample_rate = OUTPUT_RATE
    framing = FRAMING

    def __init__(self, compute: Compute) -> None:
        try:
            from hibari import Hibari
        except ImportError as error:
            raise SetupError("this voice needs more: pip install 'antiphon[hibari]'") from error
        self._model = Hibari(self.name)
        self._compute = compute

    @asynccontextmanager
    async def open(
        self, words: Sequence[str], options: SpeechOptions, due: Due
    ) -> AsyncGenerator[FinishedClause]:
        seed = None if options.seed is None else options.seed % 2**64
        say = partial(self._model, joined_words(words), options.speed, seed)
        audio = await self._compute.run(say, due)
        # The model gives no durations, so the words share the sound by their lengths.
        shares = SpeakingRate().word_starts(words)
        yield FinishedClause(
            audio, np.interp(shares, (0, shares[-1]), audible_span(audio)).tolist()
        )
