"""A clause's phonemes as the ids of one Piper voice."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from piper import PiperConfig

from antiphon.engine.errors import SetupError
from antiphon.engine.tts.phonemes import FrontEnd, phonemize

_EXTRAS = {"pinyin": "zh", "japanese": "ja", "thai": "th"}


@dataclass(frozen=True)
class Phonemes:
    ids: list[int]
    word_starts: list[int]
    """An index into `ids` for each word, then one for the end of the last."""


class Phonemizer:
    """Turns words into one voice's phoneme ids."""

    def __init__(self, config: PiperConfig, download_dir: Path) -> None:
        self._front_end = FrontEnd(config, download_dir)
        try:
            # Piper imports a language's front end at its first use.
            self._read("1")
        except ImportError as error:
            extra = _EXTRAS.get(config.phoneme_type.value)
            package = f"'piper-tts[{extra}]'" if extra else error.name
            raise SetupError(f"this Piper voice needs more: pip install {package}") from error

    def __call__(self, words: Sequence[str]) -> Phonemes:
        """Blocks."""
        sounds, starts = phonemize(words, self._read)
        to_ids = self._front_end.piper.phonemes_to_ids
        return Phonemes(to_ids(sounds), [len(to_ids(sounds[:at])) - 1 for at in starts])

    def _read(self, text: str) -> list[str]:
        known = self._front_end.piper.config.phoneme_id_map
        return [sound for sound in self._front_end.read(text) if sound in known]
