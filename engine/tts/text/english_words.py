"""English readings that depend on a word's neighbours: abbreviations, units, letters and years."""

import re

from antiphon.engine.tts.text import english, english_dates, numerals, signs
from antiphon.engine.tts.text.locales import Locale
from antiphon.engine.tts.text.tokens import Line

_AMOUNT = re.compile(r"[-−~<>≈≤≥±]?[\d.,/–~x×-]*[\d½¼¾⅓⅔⅛]")
_ROMAN = "I II III IV V VI VII VIII IX X XI XII XIII XIV XV XVI XVII XVIII XIX XX".split()
_SCALE_NAMES = frozenset(english.SCALES.values())


def counts(word: str) -> bool:
    """Whether digits before this word are an amount of something."""
    plural = word.islower() and word.endswith("s") and word not in english.NOT_PLURAL
    named = word in english.UNITS or word in english.CURRENCIES or word in _SCALE_NAMES
    return plural or named or word in ("people", "feet", "percent")


def read(line: Line, at: int, locale: Locale) -> str:
    """With the word's punctuation, less the full stop of an abbreviation."""
    token = line[at]
    if expansion := english_dates.read(line, at, counts) or _abbreviation(line, at):
        return expansion
    if any(map(str.isnumeric, token.text)) and not _measure_name(line, at):
        # Without a comma, "20 25" would be heard as one number.
        in_a_list = token.text.isdecimal() and line.after(at).isdecimal()
        return _numeral(line, at, locale).rstrip() + ("," if in_a_list else token.marks)
    return _letters(line, at, _word(line, at), locale) + token.marks


def spaced_thousands(line: Line, at: int) -> list[str]:
    """The words of "1 200 000" or "12 000". Not those of "2 100 dollar bills"."""
    groups = [line[at].text]
    while len(groups) < 5 and re.fullmatch(r"\d{3}", line.after(at + len(groups) - 1)):
        groups.append(line[at + len(groups)].text)
    shape = re.fullmatch(r"[1-9]\d{0,2}(?: \d{3})* 000|[1-9]\d?(?: \d{3}){2,}", " ".join(groups))
    return groups if shape else []


def _abbreviation(line: Line, at: int) -> str | None:
    token = line[at]
    key = token.lower + "."
    following = line[at + 1].text
    rest = token.marks.removeprefix(".")
    if token.text.istitle() and key in english.STREETS and _ends_a_street_name(line, at):
        # Its full stop may end the sentence as well.
        ends = not rest and following.istitle() and following.lower() not in english.IN_AN_ADDRESS
        return english.STREETS[key] + (token.marks if ends else rest)
    if token.text in english.COMPASS and _in_street_name(line, at):
        return english.COMPASS[token.text] + rest
    if key in english.BEFORE_A_NUMBER and re.match(r"#?\d", following):
        # "No." names a number only within a sentence, and not in "It is no. 3 seats are left".
        numbers = token.marks == "." and line.before(at) and not counts(line.after(at + 1))
        return english.BEFORE_A_NUMBER[key] + rest if numbers or key != "no." else None
    if not token.marks.startswith("."):
        return None
    if name := _measure_name(line, at):
        return name + (rest if following[:1].islower() else token.marks)
    if line.before(at)[-1:].isdecimal():
        if token.lower in ("in", "sq"):
            return _inches_or_square(line, at)
        if half := numerals.MERIDIEM.fullmatch(key):
            return numerals.meridiem(half[1]) + rest
    expansion = english.LEADING_ABBREVIATIONS.get(key) or english.ABBREVIATIONS.get(key)
    return expansion + rest if expansion and key != "no." else None


def _inches_or_square(line: Line, at: int) -> str | None:
    if line[at].lower == "sq":
        return "square"
    # "We let 5 in." is over, and "5 in. wide" is not.
    goes_on = line[at + 1].text.islower()
    return ("inch" if line.before(at) == "1" else "inches") if goes_on else None


def _ends_a_street_name(line: Line, at: int) -> bool:
    """ "Elm St." and "5th Ave", but not "to St. Paul" or "Call Dr. Lee"."""
    name = line.before(at)
    following = line[at + 1].text
    if not (name[:1].isupper() or name[:1].isdecimal()):
        return bool(name) and line[at].marks[:1] == "." and not following[:1].isupper()
    if line[at].lower not in ("st", "dr") or line[at].marks not in ("", "."):
        return True
    if not following[:1].isupper() or following.lower() in english.IN_AN_ADDRESS:
        return True
    if name.isdecimal():
        return False
    return name[:1].isdecimal() or any(line[at - back].text.isdecimal() for back in (2, 3))


def _is_street(word: str) -> bool:
    kind = word.lower()
    return word.istitle() and (f"{kind}." in english.STREETS or kind in english.STREET_KINDS)


def _in_street_name(line: Line, at: int) -> bool:
    ahead = any(_is_street(line[at + step].text) for step in (2, 3))
    return (line.before(at).isdecimal() and ahead) or _is_street(line[at - 1].text)


def _numeral(line: Line, at: int, locale: Locale) -> str:
    """Digits whose reading depends on the words around them."""
    token = line[at]
    text = token.text
    before = line[at - 1].lower
    following = line.after(at)
    if text.isdecimal() and before in ("press", "dial") and token.written.startswith("*"):
        return (
            f"star {locale.digits(text)}" if token.written.count("*") == 1 else numerals.read(text)
        )
    if (money := numerals.MONEY.fullmatch(text)) and following in _SCALE_NAMES:
        return numerals.read(text[money.end(1) :])
    if text.endswith(":00") and numerals.MERIDIEM.fullmatch(following):
        text = text.removesuffix(":00").lstrip("0")
    if re.fullmatch(r"\d{3,5}[A-Z]?", text) and line.after(at)[:1].isalnum():
        named = following[:1].isupper() or following[:1].isdecimal()
        if named and any(_is_street(line[at + step].text) for step in (2, 3, 4)):
            return numerals.house_number(text)
    if re.fullmatch(r"\d\d?/\d\d?", text):
        if following in ("stars", "points") or before in ("rated", "scored"):
            return " out of ".join(map(numerals.number, text.split("/")))
        if line.before(at).isdecimal():
            return f"and {numerals.read(text)}"
    if re.fullmatch(r"\d{1,3}(?:\.\d+)?s", text) and (reading := _with_an_s(line, at)):
        return reading
    if numerals.is_year(text):
        dated = before in english.BEFORE_A_YEAR or not following.endswith("s")
        named = following in english.UNITS or following in english.CURRENCIES
        if dated and not named:
            return numerals.year(text)
    if text.startswith("#") and before in ("number", "no"):
        text = text[1:]
    return numerals.read(signs.name_signs_among_digits(numerals.name_areas(text), locale))


def _with_an_s(line: Line, at: int) -> str | None:
    """ "30s" is a decade after "the" or "late", seconds after "in", and else read as written."""
    amount = line[at].text[:-1]
    # In "10s or 20s" the first decides for both.
    first = at - 2 if line[at - 2].text.endswith("0s") else at
    before = line.before(first).lower()
    cues = english.DETERMINERS - {"a", "an"} | {"early", "mid", "late", "low", "high", "upper"}
    if before in cues or line[at].written[:1] in "'‘":
        return None
    timed = before in ("in", "for", "after", "every", "within", "wait", "takes", "about")
    unit = numerals.unit("sec", amount) if timed or line.after(at) == "ago" else "S"
    return f"{numerals.number(amount)} {unit}"


def _letters(line: Line, at: int, text: str, locale: Locale) -> str:
    """Left alone, a voice says "Roman four" for IV, and takes the letter A for the article."""
    before = line.before(at)
    following = line.after(at)
    opens = not before[-1:].isalnum() or line[at].written[:1] in '"“'
    is_article = ")" not in line[at].written and following and (opens or following[0].isupper())
    if text != "A" or not is_article or re.fullmatch("and|or|is|[A-Z]", following):
        text = re.sub(r"(?<![\w.'’])A(?![\w.'’])", locale.letter("A"), text)
    if text in _ROMAN and (text == "II" or len(text) > 2):
        return numerals.number(str(_ROMAN.index(text) + 1))
    return re.sub(r"\b[IVX]{2,}(?=s?\b)", lambda letters: " ".join(letters[0]), text)


def _measure_name(line: Line, at: int) -> str | None:
    """A unit or a currency that stands after its amount."""
    text = line[at].text
    amount = line.before(at)
    if line[at - 1].lower == "sq" and text in english.UNITS:
        return english.UNITS[text][1]
    if not (len(amount) < 40 and _AMOUNT.fullmatch(amount)):
        return None
    if text in english.CURRENCIES:
        return english.CURRENCIES[text][amount != "1"]
    unit, _, per = (text, "", "") if text in english.UNITS else text.partition("/")
    if unit in english.UNITS:
        return numerals.unit(unit, amount) + (f" {numerals.per(per)}" if per else "")
    return None


def _word(line: Line, at: int) -> str:
    text = line[at].text
    before = line.before(at)
    if name := _measure_name(line, at):
        return name
    if text in _SCALE_NAMES and len(before) < 40 and (money := numerals.MONEY.fullmatch(before)):
        return f"{text} {english.CURRENCIES[money[1]][1]}"
    if before[-1:].isdecimal() and (half := numerals.MERIDIEM.fullmatch(text)):
        return numerals.meridiem(half[1])
    if text in _ROMAN[1:] and before.lower() in english.NUMBERED:
        return numerals.number(str(_ROMAN.index(text) + 1))
    if text in _ROMAN[1:] and before in english.MONARCHS:
        return f"the {numerals.ordinal(str(_ROMAN.index(text) + 1))}"
    days = [english.DAYS.get(f"{day[:3].lower()}.") for day in re.split("[-–]", text)]
    if (
        len(days) == 2
        and all(days)
        and re.fullmatch(r"(?:[A-Z][a-z]{2}(?:[a-z]*day)?[-–]?){2}", text)
    ):
        return f"{days[0]} to {days[1]}"
    if re.fullmatch("[A-G]#", text):
        return f"{text[0]} sharp"
    if text == "#" and line.after(at)[:1].isdecimal():
        return "number"
    return english.SHORTHAND.get(text, text)
