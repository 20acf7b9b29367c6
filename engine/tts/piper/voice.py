"""Piper voices, streamed.

Piper is not autoregressive: its encoder lays out a whole clause at once, and cheaply. The costly
parts, the flow and the decoder, are convolutions, so each can run on a window of frames. Given
its receptive field as context on both sides, a window's middle is exactly the one-shot result.
"""

import json
import logging
import zlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from piper import PiperConfig

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute, Due
from antiphon.engine.errors import SetupError
from antiphon.engine.runtime.onnx_session import open_session
from antiphon.engine.settings import EngineSettings
from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.piper.files import RECIPE, prepare_voice, voice_sources
from antiphon.engine.tts.piper.phonemes import Phonemizer
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.voice import Framing

log = logging.getLogger(__name__)

Frames = npt.NDArray[np.float32]
"""Shaped (1, channels, time)."""

# The encoder's time and memory grow with the square of its input. Real clauses are shorter.
_MOST_IDS = 512
# The flow's first window is short because someone is waiting for it.
_FIRST_FLOW_FRAMES = 48
_FLOW_FRAMES = 192
_LONGEST_SOUND_S = 0.3
_USUAL_PEAK = 0.3
_MOST_GAIN = 8.0


def open_backend(settings: EngineSettings, compute: Compute) -> Speaker:
    return load_piper(settings, settings.cache_dir, compute)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(source, RECIPE) for source in voice_sources(settings)]


def load_piper(settings: TtsSettings, cache_dir: Path, compute: Compute) -> Speaker:
    """Blocks, and on first use downloads and converts the voices."""
    voices = [
        PiperVoice(*prepare_voice(source, cache_dir), compute, settings.code2wav_context)
        for source in voice_sources(settings)
    ]
    return Speaker(voices, settings)


def gain_for(sample: Samples) -> float:
    """Raises a quiet voice to the level of the usual ones, and leaves those as they are.

    Piper itself scales each sentence to full range, which a stream cannot do: it does not know
    the sentence's peak when it sends the start.
    """
    peak = float(np.abs(sample).max(initial=0))
    return min(max(_USUAL_PEAK / max(peak, 1e-6), 1.0), _MOST_GAIN)


class PiperVoice:
    """The weights, shared by every stream. Its methods block, but for `open`."""

    hints = frozenset({"speed", "seed"})

    def __init__(self, name: str, folder: Path, compute: Compute, context: int | None) -> None:
        try:
            description = json.loads((folder / "config.json").read_bytes())
            self.config = PiperConfig.from_dict(description)
        except (ValueError, KeyError, AttributeError) as error:
            raise SetupError(f"the .onnx.json of voice {name} is not valid ({error!r})") from error
        self.name = name
        self.language: str = description.get("language", {}).get("code", self.config.espeak_voice)
        self.sample_rate = self.config.sample_rate
        self.framing = Framing(self.config.hop_length / self.sample_rate, smallest=8, steady=64)
        self.compute = compute
        self.phonemize = Phonemizer(self.config, folder.parent)

        reach = json.loads((folder / "reach.json").read_bytes())
        self.flow_context: int = reach["flow"]
        self.decoder_context: int = reach["decoder"] if context is None else context
        if self.decoder_context < reach["decoder"]:
            log.warning(
                "streamed audio is approximate: voice %s needs a code2wav context of %d, not %d",
                name,
                reach["decoder"],
                context,
            )
        self._encoder, self._flow, self._decoder = (
            open_session(folder / f"{part}.onnx", compute.threads)
            for part in ("encoder", "flow", "decoder")
        )
        self._gain = 1.0
        self._gain = gain_for(self._sample())

    @asynccontextmanager
    async def open(
        self, words: Sequence[str], options: SpeechOptions, due: Due
    ) -> AsyncGenerator["_Segment"]:
        segment = _Segment(self, due)
        await segment.lay_out(words, options)
        yield segment

    def encode(self, ids: Sequence[int], random: np.random.Generator) -> tuple[Frames, Frames]:
        """For each id, its Gaussian (means, then log deviations) and its length in frames."""
        config = self.config
        gaussians, durations = self._run(
            self._encoder,
            input=np.array([ids], np.int64),
            input_lengths=np.array([len(ids)], np.int64),
            scales=np.array([config.noise_scale, config.length_scale, config.noise_w_scale], "f"),
            noise=random.standard_normal((1, 2, len(ids)), np.float32),
        )
        return gaussians, np.ceil(durations)

    def flow(self, drawn: Frames) -> Frames:
        return self._run(self._flow, drawn=drawn, mask=np.ones_like(drawn[:, :1]))[0]

    def decode(self, latent: Frames) -> Samples:
        return self._run(self._decoder, latent=latent)[0].ravel() * np.float32(self._gain)

    def _sample(self) -> Samples:
        """A second or so of speech, the same at every start. Any language can read digits."""
        ids = self.phonemize(["1,", "5,", "9."]).ids
        gaussians, durations = self.encode(ids, np.random.default_rng(0))
        frames = np.repeat(gaussians, durations.ravel().astype(int), axis=2)
        return self.decode(self.flow(np.ascontiguousarray(np.split(frames, 2, axis=1)[0])))

    def _run(self, session: Any, **inputs: npt.NDArray[Any]) -> list[Frames]:
        if self.config.num_speakers > 1:
            inputs["sid"] = np.array([self.config.default_speaker_id], np.int64)
        outputs: list[Frames] = session.run(None, inputs)
        return outputs


class _Segment:
    """One clause. A frame is its number in the latent sequence, which both halves share."""

    def __init__(self, voice: PiperVoice, due: Due) -> None:
        self._voice = voice
        self._due = due
        self._drawn = np.zeros((1, 0, 0), np.float32)
        self._latent = self._drawn
        self.word_starts: list[float] = []

    async def lay_out(self, words: Sequence[str], options: SpeechOptions) -> None:
        voice = self._voice
        frame_s = self._voice.framing.frame_s
        # The text is part of the seed, or every clause would get the same noise.
        random = np.random.default_rng(
            None
            if options.seed is None
            else [options.seed % 2**64, zlib.crc32(" ".join(words).encode())]
        )
        phonemes = await voice.compute.run(partial(voice.phonemize, words), self._due)
        pieces = [
            await voice.compute.run(
                partial(voice.encode, phonemes.ids[at : at + _MOST_IDS], random), self._due
            )
            for at in range(0, len(phonemes.ids), _MOST_IDS)
        ]
        gaussians, durations = (np.concatenate(part, axis=2) for part in zip(*pieces, strict=True))
        lengths = np.minimum(durations.ravel(), _LONGEST_SOUND_S // frame_s) / options.speed
        # Rounding the running total keeps the speed true where single ids are under a frame.
        edges = np.rint(np.cumsum([0, *lengths])).astype(int)
        self.word_starts = [float(edges[at]) * frame_s for at in phonemes.word_starts]

        def draw() -> Frames:
            mean, log_deviation = np.split(np.repeat(gaussians, np.diff(edges), axis=2), 2, axis=1)
            noise = random.standard_normal(mean.shape, np.float32)
            drawn: Frames = mean + noise * np.exp(log_deviation) * voice.config.noise_scale
            return drawn

        self._drawn = await voice.compute.run_light(draw)
        self._latent = np.zeros_like(self._drawn)

    async def talk(self) -> AsyncGenerator[int]:
        voice = self._voice
        total = self._drawn.shape[2]
        ready = 0
        for frame in range(total):
            # A frame is handed over only once the decoder can see past it.
            while ready < min(frame + 1 + voice.decoder_context, total):
                end = min(ready + (_FLOW_FRAMES if ready else _FIRST_FLOW_FRAMES), total)
                window, lead = _window(self._drawn, ready, end, voice.flow_context)
                latent = await voice.compute.run(partial(voice.flow, window), self._due)
                self._latent[..., ready:end] = latent[..., lead : lead + end - ready]
                ready = end
            yield frame

    async def code2wav(self, frames: Sequence[int]) -> Samples:
        voice = self._voice
        hop = self._voice.config.hop_length
        window, lead = _window(self._latent, frames[0], frames[-1] + 1, voice.decoder_context)
        samples = await voice.compute.run(partial(voice.decode, window), self._due)
        return samples[lead * hop : (lead + len(frames)) * hop]


def _window(frames: Frames, start: int, end: int, context: int) -> tuple[Frames, int]:
    """The frames from `start` to `end` with their context, and how much of it comes first."""
    lead = min(start, context)
    return np.ascontiguousarray(frames[..., start - lead : end + context]), lead
