"""A clause's phoneme ids, and where among them each word begins."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from piper import PiperConfig, PiperVoice

from antiphon.engine.errors import SetupError

_EXTRAS = {"pinyin": "zh", "japanese": "ja", "thai": "th"}
# espeak keeps its state in globals, and the other front ends promise nothing either.
_FRONT_END = threading.Lock()


@dataclass(frozen=True)
class Phonemes:
    ids: list[int]
    word_starts: list[int]
    """An index into `ids` for each word, then one for the end of the last."""


class Phonemizer:
    """Turns words into one voice's phoneme ids."""

    def __init__(self, config: PiperConfig, download_dir: Path) -> None:
        no_session: Any = None  # Only Piper's text front end is used.
        self._piper = PiperVoice(no_session, config, download_dir=download_dir)
        try:
            # Piper imports a language's front end at its first use.
            self._read("1")
        except ImportError as error:
            extra = _EXTRAS.get(config.phoneme_type.value)
            package = f"'piper-tts[{extra}]'" if extra else error.name
            raise SetupError(f"this Piper voice needs more: pip install {package}") from error

    def __call__(self, words: Sequence[str]) -> Phonemes:
        """Blocks.

        The clause is read whole, as neighbours change a word's sound and can merge with it. The
        words are then found again by matching that against each one read alone.
        """
        together = self._read(" ".join(filter(None, words)))
        while together and together[-1] == " ":
            together.pop()
        apart: list[str] = []
        starts = []
        for word in words:
            starts.append(len(apart))
            apart += self._read(word)
        starts = _align([*starts, len(apart)], apart, together)
        spoken_end = len(together) - (bool(together) and together[-1] in ".,;:!?")
        to_ids = self._piper.phonemes_to_ids
        return Phonemes(
            to_ids(together), [len(to_ids(together[: min(at, spoken_end)])) - 1 for at in starts]
        )

    def _read(self, text: str) -> list[str]:
        if not text:
            return []
        with _FRONT_END:
            sentences = self._piper.phonemize(text)
        known = self._piper.config.phoneme_id_map
        return [sound for sentence in sentences for sound in [*sentence, " "] if sound in known]


def _align(positions: Sequence[int], source: list[str], target: list[str]) -> list[int]:
    """Where each position in `source` falls in `target`, a slightly different sequence."""
    # Matching is quadratic unless it may skip the commonest sounds, which long input can spare.
    matcher = SequenceMatcher(None, source, target, autojunk=len(target) > 400)
    mapped = [len(target)] * (len(source) + 1)
    for _, start, end, target_start, target_end in matcher.get_opcodes():
        for at in range(start, end):
            mapped[at] = target_start + (at - start) * (target_end - target_start) // (end - start)
    return [mapped[at] for at in positions]
