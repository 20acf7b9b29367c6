"""What Whisper calls each language, how many tokens it spends on it, and which one it hears."""

from collections.abc import Mapping

from antiphon.engine.language.codes import language_code

_OWN_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}
# The tokenizer has few pieces for these scripts, and spells much of them byte by byte.
_SPELLED_IN_BYTES = frozenset("am as bn bo gu hi hy ka km kn lo ml mr my ne or pa si ta te".split())
_SHORT_S = 2.0


def whisper_code(language: str) -> str:
    code = language_code(language)
    return _OWN_CODES.get(code, code)


def most_tokens(language: str, seconds: float) -> int:
    """Nobody speaks faster than this."""
    rate = 8 if language == "en" else 50 if language in _SPELLED_IN_BYTES else 20
    return int(12 + seconds * rate)


def choose_language(chances: Mapping[str, float], expected: str, seconds: float) -> str:
    """The likeliest language if the evidence is clear, and otherwise the expected one.

    One word sounds like some word of many languages, so short audio must be far clearer.
    """
    best = max(chances, key=chances.__getitem__)
    share = chances[best] / sum(chances.values())
    if seconds < _SHORT_S:
        clear = share > 0.8 and chances[best] > 10 * chances[expected]
    else:
        clear = share > 0.5 or chances[best] > 4 * chances[expected]
    return best if clear else expected
