"""From written words to spoken ones, one for one, so that each keeps its place in the audio.

What is spoken is never another number, sign or address than what is written, and markup is never
read out. Each word is offered to the readers in the order of `_read`, with its neighbours.
"""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import Protocol

from anyascii import anyascii

from antiphon.engine.language.codes import language_code
from antiphon.engine.tts.text import english_words, markup, other_languages, signs
from antiphon.engine.tts.text.addresses import read_address
from antiphon.engine.tts.text.codes import read_code
from antiphon.engine.tts.text.locales import Locale, locale_for
from antiphon.engine.tts.text.pronunciations import Pronunciations
from antiphon.engine.tts.text.say_as import say_as
from antiphon.engine.tts.text.tokens import Line, Token, tokenize

CONTEXT_WORDS = 8
"""How many of the words before a clause can change its reading."""

# The readers' patterns may backtrack, so they are never given more than this at once.
_LONGEST_RUN = 80
# Spelling out a longer word would hold up the event loop.
_LONGEST_WORD = 400
_LATIN_SCRIPT = frozenset(
    "ca cs cy da de en es fi fr hu id is it lb lv nl no pl pt ro sk sl sv sw tr vi".split()
)
_NO_ENTRIES = Pronunciations()
# After a date or seconds, "-05:00" is an offset. After a bare "15:30" it would end a range.
_TIMESTAMP = re.compile(
    r"([\d-]{10}(?=T))?T?(\d\d:\d\d(?(1)(?::\d\d)?|:\d\d))(?:\.\d+)?(Z|[-−+].+)?"
)
_OFFSET = re.compile(r"(.*(?:GMT|UTC))?([-–−+])([01]?\d)(?::?([0-5]\d))?")


class Normalizer(Protocol):
    """All that the speaker asks of text normalisation. `spoken_words` is the built-in one."""

    def __call__(
        self,
        words: Sequence[str],
        language: str | None,
        before: Sequence[str],
        own: Pronunciations,
        /,
    ) -> list[str]:
        """What to say for each of a clause's words: maybe several words, maybe nothing."""


def spoken_words(
    words: Sequence[str],
    language: str | None,
    before: Sequence[str] = (),
    pronunciations: Pronunciations = _NO_ENTRIES,
) -> list[str]:
    """Markup and emoji go in any language. Numbers and signs are spelled out in those that have a
    file in `locales`, and otherwise left to the voice's own rules.
    """
    locale = locale_for(language)
    plain = partial(markup.plain, say_as=partial(say_as, locale=locale))
    # Each clause reads these again, and only a short word can change what follows it.
    before = [word[:_LONGEST_RUN] for word in before[-CONTEXT_WORDS:]]
    line = Line([tokenize(plain(word), "\n" in word) for word in (*before, *words)])
    spoken: list[str] = []
    while (at := len(before) + len(spoken)) < len(line.tokens):
        if entry := pronunciations.find(line, at):
            text, count = entry
        elif locale:
            text, count = _read(line, at, locale)
        else:
            text, count = _left_to_the_voice(line, at), 1
        if spoken and spoken[-1].endswith(".") and line[at].text[:1].isdecimal():
            # A voice does not pause at a full stop unless a capital follows.
            text = text[:1].upper() + text[1:]
        spoken += [text, *[""] * (count - 1)]
    return _without_bare_marks(spoken)


def in_own_script(words: Sequence[str], language: str | None) -> list[str]:
    """For a voice of one language, which would otherwise say "Chinese letter" for each of those."""
    if language_code(language or "") not in _LATIN_SCRIPT:
        return list(words)

    def romanized(run: re.Match[str]) -> str:
        letters = re.sub(r"[^A-Za-z ,.!?]", "", anyascii(run[0]))
        # Each Chinese character gives a capital. A few are one name, and more are a phrase.
        return (
            letters.capitalize() if len(run[0]) < 4 else re.sub("(?<=[a-z])(?=[A-Z])", " ", letters)
        )

    # The ranges are Latin, with its accents and punctuation. Phonemes in [[ ]] are left alone.
    foreign = re.compile(r"[^\x00-\u036f\u1e00-\u1eff\u2000-\u2bff]+")
    return _without_bare_marks([w if "[[" in w else foreign.sub(romanized, w) for w in words])


def _read(line: Line, at: int, locale: Locale) -> tuple[str, int]:
    """The reading that starts at this word, with its punctuation, and how many words it covers."""
    token = line[at]
    if (address := read_address(token.text, locale)) is not None:
        return address + token.marks, 1
    if len(token.text) > _LONGEST_WORD:
        return _left_to_the_voice(line, at), 1
    if len(token.text) > _LONGEST_RUN:
        runs = textwrap.wrap(token.text, _LONGEST_RUN, break_on_hyphens=False)
        return " ".join(_read(Line([Token(run)]), 0, locale)[0] for run in runs) + token.marks, 1
    if zoned := _read_zoned(token.text, line.before(at), locale):
        return zoned + token.marks, 1
    counts = english_words.counts if locale.english else other_languages.counts
    for reading in (signs.read_lone_sign(line, at, locale), read_code(line, at, locale, counts)):
        if reading is not None:
            return reading + token.marks, 1
    if locale.english and (groups := english_words.spaced_thousands(line, at)):
        return locale.spell(int("".join(groups))) + line[at + len(groups) - 1].marks, len(groups)
    if locale.english:
        return signs.name_other_signs(english_words.read(line, at, locale), locale), 1
    if reading := other_languages.read_by_neighbours(line, at, locale):
        return reading, 1
    text, count = other_languages.phrase_at(line, at, locale)
    if any(map(str.isdigit, text)):
        text = signs.name_signs_among_digits(text, locale)
        text = other_languages.read(text, line[at - 1].lower, locale)
    return signs.name_other_signs(text, locale) + line[at + count - 1].marks, count


def _read_zoned(text: str, before: str, locale: Locale) -> str | None:
    """A timestamp, or an offset from UTC, whose sign is neither a hyphen nor a range's dash."""
    stamp = _TIMESTAMP.fullmatch(text)
    if stamp and (stamp[1] or stamp[3]) and _OFFSET.fullmatch((stamp[3] or "Z").replace("Z", "+0")):
        zone = stamp[3] and "UTC" + stamp[3].removesuffix("Z")
        parts = filter(None, (stamp[1], re.sub("(?<=:..):00$", "", stamp[2]), zone))
        return ", ".join(_read(Line([Token(part)]), 0, locale)[0] for part in parts)
    offset = _OFFSET.fullmatch(text)
    if not offset or not (offset[1] or before in ("GMT", "UTC")):
        return None
    zone = _read(Line([Token(offset[1] or "")]), 0, locale)[0]
    minutes = locale.spell(int(offset[4])) if int(offset[4] or 0) else ""
    sign = locale.signs["+" if offset[2] == "+" else "−"]
    return f"{zone} {sign} {locale.spell(int(offset[3]))} {minutes}".strip()


def _left_to_the_voice(line: Line, at: int) -> str:
    token = line[at]
    between_numbers = line.before(at)[-1:].isdecimal() and line.after(at)[:1].isdecimal()
    if between_numbers and token.written in ("*", "-", "–", "/", "~"):
        # Joined to a sound, since a bare mark would be dropped.
        return {"*": "×", "/": "÷"}.get(token.written, "−")
    if token.written in (">", "+") and (token.opens_line or not line[at - 1].written):
        return ""
    return signs.keep_signs(token.text) + token.marks


def _without_bare_marks(spoken: list[str]) -> list[str]:
    """Punctuation that stands alone has no sound, but still shapes the word before it."""
    last = None
    for at, word in enumerate(spoken):
        if any(c.isalnum() or c in "%&°" or unicodedata.category(c) in ("Sc", "Sm") for c in word):
            last = at
            continue
        spoken[at] = ""
        mark = "," if word in ("–", "--") else word[:1]
        if last is not None and mark in set(".,;:!?") and spoken[last][-1].isalnum():
            spoken[last] += mark
    return spoken
