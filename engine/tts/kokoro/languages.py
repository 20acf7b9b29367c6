"""Kokoro's languages and voices, and how it writes their phonemes.

It has Japanese and Chinese voices too. They learned from front ends that eSpeak NG cannot stand
in for, so they are left out.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

# Kokoro learned one sign for each diphthong and affricate, where eSpeak NG writes two.
_JOINED = {"eɪ": "A", "aɪ": "I", "aʊ": "W", "ɔɪ": "Y", "oʊ": "O", "əʊ": "Q", "tʃ": "ʧ", "dʒ": "ʤ"}
# Its English came from a dictionary, whose conventions differ from eSpeak NG's.
_ENGLISH = _JOINED | {"ɚ": "əɹ", "r": "ɹ", "ɾ": "T", "ʔ": "t", "n\u0329": "ᵊn", "x": "k", "ɬ": "l"}
_ENGLISH |= {"ɚɹ": "əɹ", "ʲ": ""}
# With no stress at all, the word "I" is swallowed.
_ENGLISH |= {" aɪ": " ˌI"}
_AMERICAN = _ENGLISH | {"ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ɪə": "iə", "o": "ɔ", "ː": ""}
_BRITISH = _ENGLISH | {"eə": "ɛː", "iə": "ɪə"}
_ITALIAN = _JOINED | {"ts": "ʦ", "dz": "ʣ", "ss": "S"}


@dataclass(frozen=True)
class Language:
    code: str
    espeak_voice: str
    spellings: Mapping[str, str]
    """What Kokoro writes for each run of eSpeak NG's signs that it writes otherwise."""
    voices: str
    """The first speaks when only the language is asked for."""

    def respell(self, phonemes: str) -> str:
        longest_first = "|".join(sorted(self.spellings, key=len, reverse=True))
        return re.sub(longest_first, lambda run: self.spellings[run[0]], f" {phonemes}")[1:]


LANGUAGES = {
    "a": Language(
        "en_US",
        "en-us",
        _AMERICAN,
        "af_heart af_alloy af_aoede af_bella af_jessica af_kore af_nicole af_nova af_river "
        "af_sarah af_sky am_adam am_echo am_eric am_fenrir am_liam am_michael am_onyx am_puck "
        "am_santa",
    ),
    "b": Language(
        "en_GB",
        "en",
        _BRITISH,
        "bf_emma bf_alice bf_isabella bf_lily bm_daniel bm_fable bm_george bm_lewis",
    ),
    "e": Language("es_ES", "es", _JOINED, "ef_dora em_alex em_santa"),
    "f": Language("fr_FR", "fr", _JOINED, "ff_siwis"),
    "h": Language("hi_IN", "hi", _JOINED, "hf_alpha hf_beta hm_omega hm_psi"),
    "i": Language("it_IT", "it", _ITALIAN, "if_sara im_nicola"),
    "p": Language("pt_BR", "pt-br", _JOINED, "pf_dora pm_alex pm_santa"),
}
"""By the letter that the names of a language's voices begin with."""

VOICES = tuple(name for language in LANGUAGES.values() for name in language.voices.split())
