"""A clause's phonemes, and where among them each word begins. Piper and Kokoro both read these."""

import threading
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from piper import PiperConfig, PiperVoice

# espeak keeps its state in globals, and the other front ends promise nothing either.
_LOCK = threading.Lock()


class FrontEnd:
    """The part of `piper-tts` that turns text into phonemes, for most languages with eSpeak NG."""

    def __init__(self, config: PiperConfig, download_dir: Path = Path()) -> None:
        no_session: Any = None
        self.piper = PiperVoice(no_session, config, download_dir=download_dir)

    def read(self, text: str) -> list[str]:
        """Blocks. Spaces and punctuation count as phonemes, and a space ends each sentence."""
        with _LOCK:
            sentences = self.piper.phonemize(text) if text else []
        return [sound for sentence in sentences for sound in [*sentence, " "]]


def phonemize(
    words: Sequence[str], read: Callable[[str], list[str]]
) -> tuple[list[str], list[int]]:
    """The phonemes, and an index into them for each word and then for the end of the last.

    The clause is read whole, as neighbours change a word's sound and can merge with it. The
    words are then found again by matching that against each one read alone.
    """
    together = read(" ".join(filter(None, words)))
    while together and together[-1] == " ":
        together.pop()
    apart: list[str] = []
    starts = []
    for word in words:
        starts.append(len(apart))
        apart += read(word)
    spoken_end = len(together) - (bool(together) and together[-1] in ".,;:!?")
    return together, [min(at, spoken_end) for at in _align([*starts, len(apart)], apart, together)]


def _align(positions: Sequence[int], source: list[str], target: list[str]) -> list[int]:
    """Where each position in `source` falls in `target`, a slightly different sequence."""
    # Matching is quadratic unless it may skip the commonest sounds, which long input can spare.
    matcher = SequenceMatcher(None, source, target, autojunk=len(target) > 400)
    mapped = [len(target)] * (len(source) + 1)
    for _, start, end, target_start, target_end in matcher.get_opcodes():
        for at in range(start, end):
            mapped[at] = target_start + (at - start) * (target_end - target_start) // (end - start)
    return [mapped[at] for at in positions]
