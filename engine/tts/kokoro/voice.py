"""Kokoro's voices, a clause at a time.

Its vocoder normalises each layer over the whole clause, so unlike Piper's it cannot be run on a
window of frames. A clause is finished before its first sample is heard.
"""

import json
import textwrap
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from piper import PhonemeType, PiperConfig

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.engine.backend import ModelFiles, load_in_thread
from antiphon.engine.compute import Compute, Due
from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.runtime.onnx_session import open_session
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.finished import FRAMING, FinishedClause, audible_span
from antiphon.engine.tts.kokoro import files
from antiphon.engine.tts.kokoro.languages import LANGUAGES, VOICES
from antiphon.engine.tts.phonemes import FrontEnd, phonemize
from antiphon.engine.tts.speaker import Pace, Speaker
from antiphon.engine.tts.speech import SpeechOptions

_FRAME_S = 0.025
_EARLY_FRAMES = 2
"""A phoneme is heard about this long before the place that the durations give it."""
# A call begins its next clause with 2.5 s of audio in hand, and a long clause lasts 8 s.
_PACE = Pace(0.3, "this machine is too slow for Kokoro, so try --tts-backend piper")


def open_backend(settings: EngineSettings, compute: Compute) -> Speaker:
    """Blocks, and on first use downloads the model and the voices that the settings name."""
    source = _source(settings)
    offered = files.voice_names(source)
    named = _named_voices(settings, offered[0])
    if unknown := [name for name in named if name not in offered]:
        raise SetupError(f"{source} offers no voice {unknown[0]!r}, only {', '.join(offered)}")
    model = Kokoro(source, settings.cache_dir, compute)
    for name in named:
        model.styles(name)
    voices = [KokoroVoice(name, model) for name in dict.fromkeys([*named, *offered])]
    return Speaker(voices, settings, to_warm=voices[:1], pace=_PACE)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    source = _source(settings)
    if Path(source).expanduser().is_dir():
        return [ModelFiles(source, files.RECIPE)]
    voices = (files.voice_source(source, name) for name in _named_voices(settings, VOICES[0]))
    return [ModelFiles(each, files.RECIPE) for each in (source, *voices)]


def _source(settings: EngineSettings) -> str:
    if len(settings.tts) > 1:
        raise SetupError("--tts takes one Kokoro model")
    return settings.tts[0] if settings.tts else files.KOKORO


def _named_voices(settings: EngineSettings, default: str) -> list[str]:
    names = (default if name == "default" else name for name in (settings.voice, *settings.voices))
    return list(dict.fromkeys(names))


class Kokoro:
    """The weights, which all voices share."""

    def __init__(self, source: str, cache_dir: Path, compute: Compute) -> None:
        folder = files.prepare_model(source, cache_dir)
        self.compute = compute
        self.vocabulary: dict[str, int] = json.loads((folder / "vocabulary.json").read_bytes())
        self._read_voice = partial(files.read_voice, source, cache_dir=cache_dir)
        self._styles: dict[str, files.Styles] = {}
        # Each step would otherwise keep the memory of the longest clause for itself.
        self._steps = [
            open_session(path, compute.threads, keep_memory=False)
            for path in sorted(folder.glob("step-*.onnx"))
        ]
        self._inputs = [[value.name for value in step.get_inputs()] for step in self._steps]

    def styles(self, voice: str) -> files.Styles:
        """Blocks, and downloads a voice when it is first needed."""
        if voice not in self._styles:
            self._styles[voice] = self._read_voice(voice)
        return self._styles[voice]

    async def synthesize(
        self, phonemes: Sequence[str], styles: files.Styles, speed: float, due: Due
    ) -> tuple[Samples, list[float]]:
        """The audio, and the frames that each phoneme lasts, with a pause at either end."""
        tensors: dict[str, Any] = {
            "input_ids": np.array([[0, *map(self.vocabulary.__getitem__, phonemes), 0]], np.int64),
            "style": styles[len(phonemes) - 1],
            "speed": np.array([speed], np.float32),
        }
        for at, step in enumerate(self._steps):
            inputs = {name: tensors[name] for name in self._inputs[at]}
            names = [value.name for value in step.get_outputs()]
            outputs = await self.compute.run(partial(step.run, names, inputs), due)
            # The vocoder's tensors are large, so each is dropped after its last use.
            wanted = {"durations"}.union(*self._inputs[at + 1 :])
            tensors = {name: tensor for name, tensor in tensors.items() if name in wanted}
            tensors.update(zip(names, outputs, strict=True))
        return tensors["waveform"].ravel(), tensors["durations"].ravel().tolist()


class KokoroVoice:
    # The graph draws no random numbers, so any seed repeats the audio.
    hints = frozenset({"speed", "seed"})
    sample_rate = OUTPUT_RATE
    framing = FRAMING

    def __init__(self, name: str, model: Kokoro) -> None:
        self.name = name
        self._model = model
        self._language = LANGUAGES[name[0]]
        self.language = self._language.code
        self._front_end = FrontEnd(
            PiperConfig(0, 1, OUTPUT_RATE, self._language.espeak_voice, {}, PhonemeType.ESPEAK)
        )

    @asynccontextmanager
    async def open(
        self, words: Sequence[str], options: SpeechOptions, due: Due
    ) -> AsyncGenerator[FinishedClause]:
        try:
            styles = await load_in_thread(self._model.styles, self.name)
        except SetupError as error:
            raise StageError(f"voice {self.name} cannot be loaded: {error}") from error
        phonemes, starts = await self._model.compute.run(partial(phonemize, words, self._read), due)
        audio = silence()
        edges: list[float] = []
        """The time at which each phoneme starts."""
        for piece in textwrap.wrap("".join(phonemes), files.MOST_PHONEMES, drop_whitespace=False):
            samples, durations = await self._model.synthesize(piece, styles, options.speed, due)
            frames = np.cumsum(durations)[: len(piece)] - _EARLY_FRAMES
            edges += (len(audio) / OUTPUT_RATE + frames * _FRAME_S).tolist()
            audio = np.concatenate([audio, samples])
        # The last phoneme's duration includes some of the silence after it.
        _, end = audible_span(audio)
        yield FinishedClause(audio, np.clip([*edges, end], 0, end)[starts].tolist())

    def _read(self, text: str) -> list[str]:
        phonemes = self._language.respell("".join(self._front_end.read(text)))
        return [sound for sound in phonemes if sound in self._model.vocabulary]
