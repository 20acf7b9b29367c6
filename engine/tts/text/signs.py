"""Signs whose meaning depends on where they stand: a tilde, an asterisk, a dash."""

import re

from antiphon.engine.tts.text.locales import Locale
from antiphon.engine.tts.text.tokens import Line

_BEGINS_AMOUNT = r"[-−+]?[$€£¥₹]?\.?\d"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SILENT = re.compile(r"[*~|\\\[\]{}^\"“”«»#_()]")
_KEY_VERBS = frozenset({"press", "dial", "hit", "by", "then", "the"})


def read_lone_sign(line: Line, at: int, locale: Locale) -> str | None:
    """A word that is one sign may be arithmetic, a key, a bullet or a pause."""
    token = line[at]
    sign = token.written.strip("().,;:!?\"'")
    if sign not in ("*", "x", "-", "–", "/", "~", "^", "<", ">", "+", "#"):
        return None
    before = line.before(at)
    after = line.after(at)
    if sign in "*#" and before.lower() in _KEY_VERBS:
        return locale.in_addresses[sign]
    if not line[at - 1].written or token.opens_line:
        return None if sign in "x<" else ""
    follows_amount = any(map(str.isdecimal, before)) or before.lower() in ("am", "pm", "%", "€")
    if sign == "#" or not re.match(_BEGINS_AMOUNT, after):
        between_letters = len(before) == len(after) == 1
        return "," if sign == ">" and not between_letters else None
    if before in ("GMT", "UTC") and sign in "-–":
        return locale.signs["−"]
    if not follows_amount and len(before) != 1:
        return locale.words["about"] if sign == "~" else None
    if sign in "-–":
        sum_follows = any(line[at + step].lower in ("=", "is", "equals") for step in (2, 4))
        asked = line[at + 1].marks == "?" and line[at - 2].lower in ("is", "what's")
        return locale.signs["−"] if sum_follows or asked else locale.words["to"]
    if sign in "~^":
        return locale.words["to" if sign == "~" else "power"]
    name = locale.signs[{"*": "×", "x": "×", "/": "÷"}.get(sign, sign)]
    return f"is {name}" if sign in "<>" and locale.english else name


def name_signs_among_digits(text: str, locale: Locale) -> str:
    """Runs before the digits are read, while it can still be seen what the signs stand beside."""
    words = locale.words
    minus = locale.signs["−"]
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: "^" + m[0].translate(_SUPERSCRIPTS), text)
    is_sum = "=" in text
    for pattern, name in (
        (r"(?<=\d)[eE](?=[-+]?\d{1,3}$)", f"{locale.signs['×']} 10 {words['power']}"),
        (r"(?<=[\w)])(?:\^|\*\*)2(?![\d.])", words["squared"]),
        (r"(?<=[\w)])(?:\^|\*\*)3(?![\d.])", words["cubed"]),
        (r"(?<=[\w)])(?:\^|\*\*)(?=-?\d|[a-z]\b)", words["power"]),
        (
            r"(?<=[\d)])[x·](?=\d)|(?<=[\w)])\*(?=[\d(])|(?<=\d)\*(?=\w)|(?<=\d)x$",
            locale.signs["×"],
        ),
        (rf"(?<=[\w%°])~(?={_BEGINS_AMOUNT})", words["to"]),
        (rf"~(?={_BEGINS_AMOUNT})", words["about"]),
        (r"(?<![\w%°)-])[-–](?=[$€£¥₹]?\.?\d)", minus),
        (r"(?<=[\w)])-(?=[\w(])" if is_sum else r"(?!)", minus),
    ):
        text = re.sub(pattern, f" {name} ", text)
    return text


def name_other_signs(text: str, locale: Locale) -> str:
    """Runs last. What is still unread by now is decoration."""
    named = "".join(f" {locale.signs[c]} " if c in locale.signs else c for c in text)
    return " ".join(_SILENT.sub(" ", named.replace("—", ", ")).split()).replace(" ,", ",")


def keep_signs(text: str) -> str:
    """For a voice that reads numbers itself: the signs that it may know, and no decoration."""
    text = re.sub(r"(?<=\d)~(?=\d)", "–", re.sub(r"(?<=\d)\*(?=\d)", "×", text))
    if "@" not in text:
        text = text.replace("_", " ")
    return re.sub(r"[*|\\\[\]{}\"“”«»]|[~^#](?!\d)", "", text).replace("—", ", ").strip()
