"""Cuts text that is still being written into clauses that can each be spoken alone.

A long clause sounds better and a short one is heard sooner. So while text trickles in, the first
clause is short and later ones grow, since each is written while the one before is playing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from antiphon.engine.tts.text import english, markup


class Boundary(Enum):
    SENTENCE = auto()
    COMMA = auto()
    CUT = auto()
    """In mid-phrase, for length alone."""


@dataclass(frozen=True)
class Clause:
    words: tuple[str, ...]
    """The original text, each word with the white space before it."""
    ending: Boundary
    break_s: float | None = None
    """The pause that an SSML `<break>` asks for after it."""


@dataclass(frozen=True)
class _Limits:
    comma_after: int
    """From this many words on, a comma ends the clause."""
    cut_at: int


_OPENING = (_Limits(1, 6), _Limits(2, 12), _Limits(3, 18))
_RELAXED = _Limits(8, 28)
_RUNNING_DRY = _Limits(1, 4)
_PATIENCE = 4
"""How many more words to wait for when there is no good place to cut."""
_MOST_CHARACTERS = 600
"""A clause is read in one go on the event loop, so very long words end it early."""

# Scripts written without spaces break at their own punctuation, and any run breaks by length.
_WORD = re.compile(
    rf"""\s{{0,200}}+(?:
          {markup.BREAK}
        | (?: (?!{markup.BREAK})
              (?: {markup.UNBROKEN} | (?:https?://|www\.)[^\s<]{{1,2000}}+ | [^\s。！？，、；] )
          ){{1,60}}+ [。！？，、；]?
        | \S
    ) | \s{{200}}""",
    re.VERBOSE,
)
_LONGEST_WORD = 2400
_LOOKAHEAD = 700
"""More than the longest markup that can be unfinished."""
_CLOSERS = "\"'”’»)]}*_`~"
_SURELY_OVER = re.compile(
    r"\s*[\"“(*_]*[^\W\d]+(?:['’-][^\W\d]+)*[,;!?]|.*[。！？，、；]", re.DOTALL
)
_LIST_NUMBER = re.compile(r"[*_]*\d{1,2}\.[*_]*")
_INITIAL = re.compile(r"[A-HJ-Z]\.")
_DOTTED = re.compile(r"(?:[A-Za-z]\.){2}")
_ABBREVIATIONS = {*english.ABBREVIATIONS, *english.BEFORE_A_NUMBER, *english.STREETS, "in.", "sq."}
_ABBREVIATIONS |= {*english.DAYS, "ft.", "oz.", "lb.", "lbs.", "min."}
_BEFORE_A_DAY = frozenset("am vom zum den der dem bis".split())


class ClauseSplitter:
    """One text. The words of its clauses, joined, are exactly that text."""

    def __init__(self, hurry: bool) -> None:
        self._opening = list(_OPENING) if hurry else []
        self._words: list[str] = []
        self._unread = ""
        self._position = 0
        """Where in `_unread` the next word starts. Cutting each word off would copy the rest."""
        self._at_start = True
        self._running_dry = False

    def push(self, text: str, running_dry: bool = False) -> Iterator[Clause]:
        """When playback is `running_dry`, a few words now are better than a whole phrase later."""
        self._unread = self._unread[self._position :] + text
        self._position = 0
        self._running_dry = running_dry
        return self._read(last=False)

    def flush(self) -> Iterator[Clause]:
        yield from self._read(last=True)
        if space := self._unread[self._position :]:
            self._words.append(space)
            self._position = len(self._unread)
        if self._words:
            yield self._take(len(self._words), Boundary.SENTENCE)

    def _read(self, last: bool) -> Iterator[Clause]:
        while match := _WORD.match(self._unread, self._position, self._position + _LONGEST_WORD):
            word = match[0]
            rest = self._unread[match.end() : match.end() + _LOOKAHEAD]
            if self._words and "\n" in word:
                yield self._take(len(self._words), Boundary.SENTENCE)
            if not last and _needs_more(word, rest):
                return
            self._position = match.end()
            ending = _ending(word, rest, opens_line=self._at_start or "\n" in word)
            if self._words and _is_german_day(self._words[-1], word):
                ending = None
            self._words.append(word)
            self._at_start = False
            usual = self._opening[0] if self._opening else _RELAXED
            limits = _RUNNING_DRY if self._running_dry else usual
            count = len(self._words)
            if (break_s := markup.break_s(word)) is not None:
                yield replace(self._take(count, Boundary.COMMA), break_s=break_s)
            elif ending is Boundary.SENTENCE or (ending and count >= limits.comma_after):
                yield self._take(count, ending)
            elif sum(map(len, self._words)) > _MOST_CHARACTERS:
                yield self._take(count, ending or Boundary.CUT)
            elif (rest.strip() or not last) and (cut := _best_cut(self._words, limits.cut_at)):
                yield self._take(cut, _ending(self._words[cut - 1], " ", False) or Boundary.CUT)

    def _take(self, count: int, ending: Boundary) -> Clause:
        words = tuple(self._words[:count])
        self._words = self._words[count:]
        if any(character.isalnum() for word in words for character in word):
            del self._opening[:1]
        return Clause(words, ending)


def joined_words(words: Sequence[str]) -> str:
    """Spoken words as one text again, for voices that read text."""
    return re.sub(r"(?<=[。！？，、；]) ", "", " ".join(word for word in words if word))


def _core(word: str) -> str:
    return markup.without_tags(word).strip().lstrip("\"'“‘«([{*_`~").rstrip(_CLOSERS)


def _may_be_abbreviation(core: str) -> bool:
    return core.lower() in _ABBREVIATIONS or bool(_DOTTED.search(core[-40:]))


def _needs_more(word: str, rest: str) -> bool:
    """Whether text yet to come could lengthen this word, or change what its full stop means."""
    if len(word) >= _LONGEST_WORD or (markup.break_s(word) is not None):
        return False
    opened = re.finditer(r"[<\[(*]", word)
    if any(markup.UNFINISHED.match(word + rest, opener.start()) for opener in opened):
        return True
    if not rest:
        return not _SURELY_OVER.fullmatch(word)
    return rest.isspace() and len(rest) < _LOOKAHEAD and _may_be_abbreviation(_core(word))


def _ending(word: str, rest: str, opens_line: bool) -> Boundary | None:
    core = _core(word)
    if core.endswith(("!", "?", "。", "！", "？", "।", "؟")):
        return Boundary.SENTENCE
    if core.istitle() and core.endswith(",") and f"{core.rstrip('.,').lower()}." in english.DAYS:
        return None  # Only what follows shows "Sat," to be a day.
    if core.endswith((",", ";", ":", "—", "–", "...", "…", "，", "、", "；", "،")):
        return Boundary.COMMA
    if not core.endswith(".") or core.lower() in english.LEADING_ABBREVIATIONS:
        return None
    if _INITIAL.fullmatch(core) or (opens_line and _LIST_NUMBER.fullmatch(word.strip())):
        return None
    following = _core(rest[:40])[:1]
    if _may_be_abbreviation(core) and following and not following.isupper():
        return None
    return Boundary.SENTENCE


def _is_german_day(before: str, word: str) -> bool:
    """The full stop of "am 3. Mai" makes an ordinal."""
    return before.strip().replace("Am", "am") in _BEFORE_A_DAY and bool(
        _LIST_NUMBER.fullmatch(word.strip())
    )


def _best_cut(words: Sequence[str], cut_at: int) -> int | None:
    """How many words to take so that the break falls where a person might draw breath."""
    if len(words) < cut_at:
        return None

    def merit(cut: int) -> int:
        before = _core(words[cut - 1]).lower()
        after = _core(words[cut]).lower()
        if before.endswith((",", ";", ":")):
            return 3
        if before in english.BINDS_TO_NEXT or before.endswith(".") or before[-1:].isdigit():
            return 0
        if _core(words[cut - 1]).istitle() and _core(words[cut])[:1].isupper():
            return 0
        if after[:1].isdigit() and before in english.MONTHS:
            return 0
        if after in english.OPENS_PHRASE:
            return 2
        # "The old | bridge": an adjective, for all we know.
        return int(_core(words[cut - 2]).lower() not in english.DETERMINERS)

    cut = max(range(len(words) // 2, len(words)), key=lambda cut: (merit(cut), cut))
    return cut if merit(cut) or len(words) >= cut_at + _PATIENCE else None
