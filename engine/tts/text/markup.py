"""Markup in text that is to be spoken: SSML, HTML, Markdown and stage directions.

Every repeat in these patterns has a bound or gives nothing back, so matching takes linear time.
"""

import html
import re
import unicodedata
from collections.abc import Callable

import emoji

_ATTRIBUTES = (
    r"""(?:\s{1,9}[\w:-]{1,30}\s?=\s?(?:"[^"<>]{0,200}"|'[^'<>]{0,200}'|[\w.%+-]{1,40})){0,9}+"""
)
_TAG = rf"<[/?]?[a-zA-Z][\w:-]{{0,30}}+{_ATTRIBUTES}\s{{0,9}}[/?]?>|<!--[^<>]{{0,200}}-->"
_ELEMENT = rf"<(?:say-as|sub){_ATTRIBUTES}\s{{0,9}}>[^<>]{{0,200}}+</(?:say-as|sub)>"
BREAK = rf"<break{_ATTRIBUTES}\s{{0,9}}/?>"

# In asterisks and parentheses only "laughs" and its like are directions: *laugh* may be stress.
_ACTIONS = (
    "laughs laughing chuckles chuckling giggles sighs sighing coughs gasps groans yawns sniffs "
    "smiles smiling grins nods winks shrugs pauses whispers whispering clears exhales inhales hums "
    "cries sobs snorts gulps blushes frowns"
).split()
_SOUNDS = (
    "laugh laughter chuckle sigh cough gasp pause silence music applause noise inaudible breath "
    "whisper excited sad angry cheerful cheerfully softly warmly sarcastic short long typing"
).split()
_ACTION = rf"(?i:{'|'.join(_ACTIONS)})\b[a-z ]{{0,30}}+"
_SOUND = rf"(?i:{'|'.join(_ACTIONS + _SOUNDS)})\b[a-z ]{{0,30}}+"
_DIRECTION = rf"\[{_SOUND}\](?!\()|\({_ACTION}\)|(?<!\*)\*{_ACTION}\*"

UNBROKEN = rf"{_ELEMENT}|{_TAG}|{_DIRECTION}"
"""Markup that stays within one word, though it may hold spaces."""
UNFINISHED = re.compile(
    rf"""(?: <[/?]?[a-zA-Z][\w:-]{{0,30}}+(?:\s{{1,9}}[\w:-]{{0,30}}+\s?(?:=[^<>]{{0,400}}+|/)?)?
           | <(?:say-as|sub){_ATTRIBUTES}\s{{0,9}}>[^<>]{{0,200}}+(?:<[^<>]{{0,9}})?
           | <!--[^<>]{{0,200}}+ | \[{_SOUND} | [(*]{_ACTION}
         )\Z""",
    re.VERBOSE,
)
"""The start of such markup, at the end of the text so far."""

_LONGEST_BREAK_S = 5.0
_BREAKS_S = {"none": 0.0, "x-weak": 0.1, "weak": 0.2, "medium": 0.4, "strong": 0.7, "x-strong": 1.2}
_MARKDOWN = re.compile(
    r"""
      ^```\w*+$                   # a code fence and its language
    | \]\([^\s)]*+\)?             # a link's target; its text is spoken
    | !(?=\[) | \[\^?\d{1,3}\]    # an image's mark; a footnote
    | ^(?:\#{2,}+|>{2,}+|•|[-=:|]{3,}+)$   # a heading, quotation, bullet or rule
    | ~~ | `
    """,
    re.VERBOSE,
)
_BLOCK_TAG = re.compile(r"</?(?:p|s|br|li|div|td|tr|h\d)\b")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]{0,40}m")
_ENTITY = re.compile(r"&#?\w{1,10};")

SayAs = Callable[[str, str, str], str]
"""Reads an element's text, given its `interpret-as` and its `format`."""


def break_s(word: str) -> float | None:
    """The length of the pause, if this word is a `<break>`."""
    if not re.fullmatch(BREAK, word.strip()):
        return None
    if time := re.fullmatch(r"(\d{1,6}(?:\.\d+)?|\.\d+) ?(m?s)", _attribute(word, "time").lower()):
        return min(float(time[1]) / (1000 if time[2] == "ms" else 1), _LONGEST_BREAK_S)
    return _BREAKS_S.get(_attribute(word, "strength"), _BREAKS_S["medium"])


def without_tags(word: str) -> str:
    if "<" in word:
        word = re.sub(_TAG, lambda tag: " " if _BLOCK_TAG.match(tag[0]) else "", word)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), word)


def plain(word: str, say_as: SayAs) -> str:
    """One word with its markup obeyed or taken out. Signs that may mean something are kept."""

    def obey(element: re.Match[str]) -> str:
        tag, _, rest = element[0].partition(">")
        content = rest.rpartition("<")[0]
        if tag.startswith("<sub"):
            return " " + (_attribute(tag, "alias") or content)
        kind = _attribute(tag, "interpret-as")
        return " " + say_as(html.unescape(content).strip(), kind, _attribute(tag, "format"))

    text = without_tags(re.sub(_ELEMENT, obey, _COLOUR_CODE.sub("", word)))
    text = " ".join(unicodedata.normalize("NFC", re.sub(_DIRECTION, "", text)).split())
    if not text.isascii():
        # A keycap is a digit with a frame around it, and the digit still counts.
        text = emoji.replace_emoji(re.sub("\ufe0f?\u20e3", "", text), " ")
    # Control characters and lone surrogates would end or break the phonemizer's input.
    text = "".join(c for c in text if unicodedata.category(c) not in ("Cc", "Cs", "Cf", "Co"))
    return _MARKDOWN.sub("", text).strip()


def _attribute(tag: str, name: str) -> str:
    found = re.search(rf"""\s{name}\s?=\s?(?:"([^"]*)"|'([^']*)'|([\w.-]+))""", tag)
    return "".join(found.groups("")).strip() if found else ""
