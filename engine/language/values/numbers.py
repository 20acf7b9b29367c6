"""Finds amounts and counts, and lends its number words to the other finders."""

import re
from collections.abc import Iterator
from decimal import Decimal

from antiphon.engine.language.values.mention import GAP, Kind, Mention, after, before

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
    thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth""".split()
_VALUES = {
    **{word: n for n, word in enumerate(_SMALL)},
    **{word: 10 * n for n, word in enumerate(_TENS, 2)},
    **{word: n for n, word in enumerate(_ORDINALS, 1)},
    "thirtieth": 30,
    "couple": 2,
}
_SCALES = {"thousand": 1000, "grand": 1000, "k": 1000, "million": 10**6, "billion": 10**9}

_END = r"(?=ish\b|\b)"
ONES = rf"(?:{'|'.join(_SMALL[1:10])}){_END}"
DIGIT = rf"(?:{ONES}|(?:zero|oh|o|nought)\b)"
TWO_FIGURES = rf"(?:(?:{'|'.join(_TENS)})(?:{GAP}{ONES})?|{'|'.join(_SMALL[10:])}){_END}"
SMALL = rf"(?:{TWO_FIGURES}|{ONES})"
ORDINAL = (
    rf"(?:(?:(?:twenty|thirty){GAP})?(?:{'|'.join(_ORDINALS)})"
    r"|thirtieth|\d\d?(?:st|nd|rd|th))\b"
)
_FIGURES = r"(?:(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d{1,9})?|\.\d{1,9})(?!\d)"
_HALF = r"(?: and a half\b)"
_HEAD = (
    rf"(?:(?:{_FIGURES}|{SMALL}|zero\b)(?: point(?: {DIGIT}| {TWO_FIGURES}| \d{{1,6}}){{1,6}})?"
    rf"{_HALF}?|(?:a )?couple\b(?: of(?= hundred| thousand| grand))?"
    rf"|(?:half )?an?(?= (?:hundred|dozen|thousand|grand|million|billion)\b)"
    r"|(?=(?:hundred|dozen)\b))"
)
_JOIN = rf"(?: and |{GAP})"
_GROUP = rf"{_HEAD}(?:[ -]?hundred\b(?:{_JOIN}{SMALL})?|[ -]?dozen\b)?"
# "A grand" is money only when no noun follows: not so in "a grand piano".
_SCALE = r"(?: (?:thousand|million|billion)| grand(?! (?:piano|total|hotel|suite|time|day))|k)\b"
_REST = rf",?{_JOIN}(?={SMALL}){_GROUP}"
NUMBER = rf"{_GROUP}(?:{_SCALE}(?:{_REST}{_SCALE})?(?:(?!, {SMALL}(?! hundred)){_REST})?)?"

_MONEY = "dollars?|bucks?|pounds?|quid|euros?"
# After one of these words a number is a count or an amount, not an hour, a day or a code.
UNIT = (
    rf"{_MONEY}|cents?|pence|%|percent|per cent|degrees?|°[cf]?|people|persons?|guests?|adults?"
    r"|kids?|child|children|passengers?|of (?:us|them|those|these)|tickets?|seats?|rooms?|beds?"
    r"|bedrooms?|bags?|items?|stars?|miles?|km|kg|kilos?|grams?|feet|times|sec(?:ond)?s?"
    r"|min(?:ute)?s?|hours?|hrs?|days?|nights?|weeks?|months?|years?|hundred|thousand|grand|million"
)
# After one of these the phrase has ended, so the number or ordinal was describing no noun.
PHRASE_END = (
    r"$|(?=[^\w %°'-])|(?:and|or|but|so|if|then|to|till|until|through|thru|at|on|in|for|from|with"
    r"|is|was|would|will|should|could|can|works?|suits?|sounds?|please|thanks?|instead|not|no|i|we"
    r"|it|that|this|next|the|my|maybe|actually|sorry|um|uh|around|about|under|sharp|too|as|because"
    r"|after|before|by|between|though|okay|ok|yes|yeah|anytime|morning|afternoon|evening"
    r"|free|fine|good|possible)\b"
)
_AMOUNT = re.compile(
    rf"(?<![\w.])(?P<minus>minus |negative |(?<![^ (])-)?(?:[$£€] ?)?"
    rf"(?:(?P<hundreds>{ONES}) (?P<tens>{TWO_FIGURES})(?= (?:{_MONEY})\b)|(?P<number>{NUMBER}))"
    rf"(?!st\b|nd\b|rd\b|th\b|\d)(?: (?:{_MONEY})(?P<joined> and)? (?P<cents>{SMALL}|\d\d?\b)"
    rf"(?: cents?\b| pence\b|(?(joined)(?!)|(?= ?(?:$|[.,?!]|please|to |for )))))?"
)
_POINTING = (
    "(?:the|that|this|a|an|another)(?: (?!for|of|to|just|only|is)[a-z~]{2,20})?|which|any|no|each"
)


def value_of(words: str) -> Decimal:
    """The value of words that one of the patterns above has matched."""
    total = group = Decimal(0)
    decimals: str | None = None
    for word in re.findall(rf"{_FIGURES}|{TWO_FIGURES}|[a-z]+", words):
        if word in _SCALES:
            total, group, decimals = total + (group or 1) * _SCALES[word], Decimal(0), None
        elif word in ("hundred", "dozen"):
            group, decimals = (group or Decimal(1)) * (100 if word == "hundred" else 12), None
        elif word == "half":
            group += Decimal("0.5")
        elif word == "point":
            decimals = ""
        else:
            spelled = sum(_VALUES.get(part, 0) for part in re.split(GAP, word))
            value = Decimal(spelled if word[0].isalpha() else word.replace(",", ""))
            if decimals is not None:
                decimals += str(value) if word[0].isalpha() else word
                value = value.scaleb(-len(decimals))
            group += value
    return total + group


def find_numbers(text: str) -> Iterator[Mention]:
    for match in _AMOUNT.finditer(text):
        if match["hundreds"]:  # "Two fifty dollars" leaves out either "hundred" or "point".
            whole = 100 * value_of(match["hundreds"]) + value_of(match["tens"])
            values = [whole, whole / 100]
        else:
            values = [value_of(match["number"]) + value_of(match["cents"] or "") / 100]
        start, end = match.span()
        if after("cents?|pence", text, end):
            values.insert(0, values[0] / 100)
        pronoun = match[0] == "one" and (
            after("of|moment|more thing|sec|second|question", text, end)
            or (before(_POINTING, text, start) and not after(UNIT, text, end))
        )
        readings = tuple(-value if match["minus"] else value for value in values)
        yield Mention(Kind.NUMBER, start, end, readings, bool(pronoun))
