"""What the simulated caller says: the user's recordings, or lines that the server voices."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from antiphon.clients.audio import OUTPUT_RATE, Samples, read_audio, speech_span
from antiphon.clients.errors import AudioError
from antiphon.clients.server import synthesize

STOCK_LINES = {
    "requests": (
        "What is the capital of France?",
        "I would like a large coffee with oat milk.",
        "Can you suggest something to cook tonight?",
        "Please book a table for four people tomorrow.",
        "How far away is the moon?",
        "Tell me one fact about whales.",
    ),
    "interruptions": ("Stop.", "Wait, that is wrong.", "No, tell me about trains instead."),
    "backchannels": ("Yeah.", "Okay.", "Right.", "I see."),
}

_SUFFIXES = {".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".webm", ".aif", ".aiff"}
_MARGIN_S = 0.25


@dataclass(frozen=True)
class Clip:
    """24 kHz audio, and the seconds within it at which its sound starts and ends."""

    name: str
    samples: Samples
    start_s: float
    end_s: float

    @classmethod
    def of(cls, name: str, samples: Samples) -> Self:
        """Finds the sound, and keeps a margin so that soft edges are not cut off."""
        span = speech_span(samples, OUTPUT_RATE)
        if span is None:
            raise AudioError(f"{name} is silent")
        first_s, last_s = max(0.0, span[0] - _MARGIN_S), span[1] + _MARGIN_S
        kept = samples[round(first_s * OUTPUT_RATE) : round(last_s * OUTPUT_RATE)]
        return cls(name, kept, span[0] - first_s, span[1] - first_s)

    def hesitating(self, pause_s: float) -> "Clip":
        """With a pause at the quietest moment of its middle third, most likely between words."""
        third = (self.end_s - self.start_s) / 3
        first, last = (round((self.start_s + n * third) * OUTPUT_RATE) for n in (1, 2))
        energy = np.convolve(self.samples**2, np.hanning(OUTPUT_RATE // 25), "same")
        cut = first + int(energy[first:last].argmin())
        samples = np.insert(self.samples, cut, np.zeros(round(pause_s * OUTPUT_RATE)))
        return Clip(self.name, samples, self.start_s, self.end_s + pause_s)


def load_clips(paths: Iterable[str | Path], limit: int | None = None) -> list[Clip]:
    """Files, and the audio files anywhere under folders, in order of name."""
    files = [file for path in paths for file in _audio_files(Path(path))]
    return [Clip.of(str(file), read_audio(file, OUTPUT_RATE)) for file in files[:limit]]


async def voice_clips(url: str, lines: Iterable[str], api_key: str | None = None) -> list[Clip]:
    # Seeded, so that one run can be compared with the next.
    return [Clip.of(line, await synthesize(url, line, api_key=api_key, seed=1)) for line in lines]


def _audio_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES and file.is_file() and not file.name.startswith(".")
    ]
    if not found:
        raise AudioError(f"{path} holds no audio files")
    return found
