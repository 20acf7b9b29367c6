"""Finds what callers dictate: phone numbers, order numbers and codes."""

import re
from collections.abc import Iterator

from antiphon.engine.language.values.mention import Kind, Mention, after, before, plain
from antiphon.engine.language.values.numbers import (
    DIGIT,
    ONES,
    ORDINAL,
    SMALL,
    TWO_FIGURES,
    UNIT,
    value_of,
)

_SPOKEN = (
    rf"(?:(?:double|triple|treble)[ -](?:{DIGIT}|\d\b)"
    rf"|{ONES} (?:hundred|thousand)\b|{TWO_FIGURES}|{DIGIT})"
)
# A piece is a spoken figure, a word with a digit in it, or a few letters that may be spelled out.
_PIECE = re.compile(
    rf"(?<![\w'])(?:(?P<spoken>{_SPOKEN})|(?=[a-z]{{0,8}}\d)[a-z\d]{{1,40}}\b"
    r"|(?P<letters>[a-z]{1,4})\b(?!'))"
)
_BETWEEN = re.compile(r"[ ,.()-]{1,4}|,? (?:dash|hyphen|u[hm]|er|(?:and )?then),? ")
_AMOUNT = re.compile(r"\d{1,3}(?:,\d{3}){1,2}(?:\.\d{1,9})?|(?!\d{3}\.\d{4}$)\d{1,9}\.\d{1,9}")
_Run = list[re.Match[str]]


def _figures(piece: re.Match[str]) -> str:
    if not piece["spoken"]:
        return piece[0].upper()
    times = {"double": 2, "triple": 3, "treble": 3}.get(piece[0][:6], 1)
    return str(value_of(piece[0])) * times


def spoken_digits(text: str) -> str:
    """Every digit of an answer that is known to be a number, however it is grouped."""
    return re.sub(r"[^0-9]", "", "".join(map(_figures, _PIECE.finditer(text.lower()))))


def _pieces(text: str, original: str) -> Iterator[re.Match[str]]:
    for piece in _PIECE.finditer(text):
        start, end = piece.span()
        # Capitals next to figures are part of a code, as in "BA 249".
        capitals = (
            original[start:end].isupper()
            and not original[max(0, start - 9) : end + 9].replace(" ", "").isalpha()
        )
        if word := piece["letters"]:
            if word in ("a", "i"):  # These are words, unless more is spelled out beside them.
                wanted = bool(after("[b-hj-z]", text, end) or before("(?<!')[b-hj-z]", text, start))
            else:
                wanted = len(word) == 1 or (
                    capitals and word not in ("id", "pin", "ok", "zip", "is")
                )
            if wanted:
                yield piece
        elif not (
            re.fullmatch(ORDINAL, piece[0])
            or (re.fullmatch(r"\d{1,4}[a-z]{1,9}", piece[0]) and not capitals)  # "500ml"
            or after(UNIT, text, end)
        ):
            yield piece


def _runs(text: str, original: str) -> Iterator[_Run]:
    run: _Run = []
    count, paused = 0, False
    for piece in _pieces(text, original):
        if run:
            gap = _BETWEEN.fullmatch(text, run[-1].end(), piece.start())
            pause = bool(gap and gap[0] in (", ", ". "))
            # A pause ends a number that was said in one breath and is long enough for a phone.
            if (
                not gap
                or (pause and not paused and count >= 10)
                or _stands_alone(run, piece, pause)
            ):
                yield run
                run, count, paused = [], 0, False
            else:
                paused |= pause
        run.append(piece)
        count += len(_figures(piece))
    if run:
        yield run


def _stands_alone(run: _Run, following: re.Match[str], pause: bool) -> bool:
    """Whether a first piece is something else: the 4 of "for 4, 415 555 0176", or an "Oh,"."""
    first, text = run[0], following.string
    if len(run) > 1 or len(_figures(first)) > 2:
        return False
    if first[0] == "oh":
        return (following[0].isdigit() and len(following[0]) > 1) or (
            pause and text[following.end() :][:1] != ","
        )
    if before("for|of", text, first.start()):
        return len(_figures(following)) > 2 or (pause and text[following.end() :][:1] != ",")
    return pause and len(_figures(following)) > 2 and _figures(first) != "1"


def find_digits(text: str, original: str) -> Iterator[tuple[Mention, bool]]:
    """Each run of figures, and whether its words could be amounts as well."""
    for run in _runs(text, original):
        start, end = run[0].start(), run[-1].end()
        words, figures = text[start:end], "".join(map(_figures, run))
        if len(figures) < 3 or figures.isalpha() or _AMOUNT.fullmatch(words):
            continue
        # "Two hundred fifty" is an amount; "one eight hundred..." goes on to be a phone number.
        amount = re.search("hundred|thousand", words) and len(figures) < 10
        if amount or before("[$£€]|point", text, start):
            continue
        if plus := before(r"\+|plus", text, start):
            start, figures = plus.start(), f"+{figures}"
        elif text[start - 1 : start] == "(" and ")" in words:
            start -= 1
        short = len(figures) < 10 if len(run) == 1 else len(figures) < (7 if len(run) == 2 else 5)
        countable = (
            short and figures.isdigit() and figures[0] != "0" and (len(run) < 3 or "," in words)
        )
        yield Mention(Kind.DIGITS, start, end, (figures,)), countable


_PLACE = re.compile(
    r"\b(?:(?P<verb>end|finish|start|begin)(?:s|es|ing|ning)? (?:in|with)"
    rf"|(?:(?P<back>second|next)[ -](?:to[ -]|from[ -])?last|(?P<place>last|final|{ORDINAL})"
    r"|area code)"
    rf"(?: (?P<count>{SMALL}|\d))?(?: (?:digit|number|one|bit|part)s?)?"
    r"(?: is| are| was| were|'s| should be| should have been| needs to be))"
    r"(?: actually)?[,:]?(?: an?)? "
)


def corrected_digits(previous: str, text: str) -> str | None:
    """Applies "no, the last digit is 8" and the like, or gives None for any other text."""
    text, digits = plain(text), previous.removeprefix("+")
    runs = {run[0].start(): run for run in _runs(text, text)}
    changed = False
    for match in _PLACE.finditer(text):
        run = runs.get(match.end())
        if not run and (
            instead := after(r"not [\w ]{1,20}?,? (?:it's|but)(?: an?)?", text, match.end())
        ):
            run = runs.get(instead.end() + 1)
        if not run or before("not|doesn't|don't|didn't", text, match.start()):
            continue
        new = "".join(map(_figures, run))
        if match["back"]:
            at = len(digits) - 2
        elif match["verb"] in ("end", "finish") or match["place"] in ("last", "final"):
            at = len(digits) - len(new)
        else:
            at = int(value_of(match["place"] or "first")) - 1
        # "The last one is..." says nothing of how many digits follow.
        count = len(new) if match["count"] in (None, "one") else value_of(match["count"])
        if count != len(new) or not 0 <= at <= len(digits) - len(new):
            return None
        digits, changed = digits[:at] + new + digits[at + len(new) :], True
    return "+" * previous.startswith("+") + digits if changed else None
