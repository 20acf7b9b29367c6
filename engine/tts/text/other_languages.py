"""Readings of numbers in Spanish, French, German and Portuguese, which write them alike."""

import re

from babel.dates import get_month_names
from babel.numbers import get_currency_name

from antiphon.engine.tts.text.locales import Locale
from antiphon.engine.tts.text.tokens import Line, Rules, rewrite
from antiphon.engine.tts.text.units import METRIC, unit_name

_CURRENCIES = {"R$": "BRL", "US$": "USD", "$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY"}
_CURRENCIES |= {code: code for code in ("EUR", "USD", "CHF", "GBP", "BRL", "MXN")}
_UNITS = METRIC | {"l": "liter"}
_NAMED = _CURRENCIES | _UNITS | {"%": "%"}
_CURRENCY = "|".join(map(re.escape, _CURRENCIES))
_UNIT = "|".join(sorted(map(re.escape, _NAMED), key=len, reverse=True))
# Latin America writes a decimal point too. Before exactly three digits, a point parts thousands.
_NUMBER = r"[1-9]\d{0,2}(?:\.\d{3})+(?!\d)(?:,\d+)?|[1-9]\d{0,2}(?:,\d{3})+\.\d+|\d+(?:[.,]\d+)?"
_LONGEST_AMOUNT = 15


def counts(word: str) -> bool:
    return word in _NAMED or (word.islower() and len(word) > 4 and word.endswith("s"))


def phrase_at(line: Line, at: int, locale: Locale) -> tuple[str, int]:
    """An amount may be written as several words, as in "R$ 1 200". Its text, and how many."""
    text = line[at].text
    end = at
    if text in _CURRENCIES and line.after(at)[:1].isdecimal():
        end += 1
        text += line[end].text
    if re.fullmatch(rf"-?(?:{_CURRENCY})?[1-9]\d{{0,2}}", text):
        while end - at < 5 and re.fullmatch(rf"\d{{3}}(?:,\d+)?(?:{_UNIT})?", line.after(end)):
            end += 1
            text += "." + line[end].text
    if text[-1:].isdecimal():
        if line.after(end).lower() in locale.words["scales"].split():
            end += 1
            text += " " + line[end].text
        if line.after(end) in _NAMED or (line.after(end) == "Uhr" and ":" in text):
            end += 1
            text += line[end].text
    return text, end + 1 - at


def read_by_neighbours(line: Line, at: int, locale: Locale) -> str | None:
    """A day before a month's name, less its stop, or a number that agrees with its noun."""
    token = line[at]
    months = {name.lower() for name in get_month_names(locale=locale.code).values()}
    if line[at + 1].lower in months and token.marks in "." and re.fullmatch(r"\d\d?", token.text):
        return _day(int(token.text), locale, line[at - 1].lower)
    if re.fullmatch(r"[1-9]\d{0,2}", token.text) and _counts_a_noun(line, at, locale):
        return _before_noun(token.text, locale.is_feminine(line.after(at)), locale)
    return None


def _counts_a_noun(line: Line, at: int, locale: Locale) -> bool:
    """As in "1 casa", but not "pulse 1 para" or "la mesa 1 está"."""
    noun = line.after(at)
    if noun in _NAMED or noun.lower() in locale.words["scales"].split() or not noun.isalpha():
        return False
    if locale.code == "de":
        return line[at].text == "1" and noun.istitle() and not line.before(at).istitle()
    labels = line[at - 2].lower in locale.words["articles"].split() and not counts(noun)
    return noun.islower() and noun not in locale.not_nouns and not labels


def read(text: str, before: str, locale: Locale) -> str:
    """`text` with all its digits spelled out. `before` is the word that governs a German date."""
    words = locale.words
    scale = rf"(?i: (?:{'|'.join(words['scales'].split())})\b)?"
    rules: Rules = [
        (
            r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)\b",
            lambda m: _date(m[3], m[2], m[1], locale, before),
        ),
        (
            r"\b([0-3]?\d)[./-](0?[1-9]|1[0-2])[./-](\d{4}|\d\d)\b",
            lambda m: _date(m[1], m[2], m[3], locale, before),
        ),
        (r"(?<=[\dh%€])[-–](?=\d)", lambda m: words["to"]),
        (
            r"\b([01]?\d|2[0-4])[:h]([0-5]\d)(?:h|Uhr)?(?![\d:])",
            lambda m: _time(m[1], m[2], locale),
        ),
        (r"\b(\d{1,3})(?:\.?([ºª])|(er|re|ère|e|ème)\b)", lambda m: _ordinal(m, locale)),
        (rf"({_CURRENCY})({_NUMBER})({scale})", lambda m: _measure(m[2], m[3], m[1], locale)),
        (
            rf"({_NUMBER})( [^\W\d]+?)??({_UNIT})(?!\w)",
            lambda m: _measure(m[1], m[2] or "", m[3], locale),
        ),
        (r"(?<=\d)/(?=\d)", lambda m: words["over"]),
        (r"(?<=\d):(?=\d)", lambda m: words["to"]),
        (r"^(1[1-9]\d\d)$", lambda m: locale.spell(int(m[1]), "year")),
        (rf"({_NUMBER})({scale})", lambda m: _scaled(m[1], m[2], locale)),
    ]
    return rewrite(text, rules)


def _parts(written: str) -> tuple[str, str]:
    """The whole part and the decimals."""
    if re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3})+", written) or written.isdecimal():
        return written.replace(".", ""), ""
    *whole, decimals = re.split("[.,]", written)
    return "".join(whole), decimals


def number(written: str, locale: Locale) -> str:
    whole, decimals = _parts(written)
    is_code = whole.startswith("0") or len(whole) > _LONGEST_AMOUNT
    spoken = locale.digits(whole) if is_code else locale.spell(int(whole))
    if locale.code == "es":
        spoken = re.sub(r"uno(?= mil)", "un", spoken).replace("veintiun ", "veintiún ")
    return f"{spoken} {locale.words['point']} {locale.digits(decimals)}" if decimals else spoken


def _before_noun(written: str, feminine: bool, locale: Locale) -> str:
    """One, the hundreds, and in Portuguese two, agree with what they count."""
    spoken = number(written, locale)
    if _parts(written)[1]:
        return spoken
    words = locale.words
    spoken = re.sub(
        f"{words['one']}$", words["one_feminine" if feminine else "one_masculine"], spoken
    )
    if feminine and "two" in words:
        spoken = re.sub(f"{words['two']}$", words["two_feminine"], spoken)
    if feminine and len(written) == 3:
        spoken = spoken.replace("entos", "entas")
    return re.sub("veintiun$", "veintiún", spoken)


def _scaled(written: str, scale: str, locale: Locale) -> str:
    if not scale:
        return number(written, locale)
    return _before_noun(written, locale.code == "de", locale) + scale


def _measure(written: str, scale: str, sign: str, locale: Locale) -> str:
    if scale and scale.strip().lower() not in locale.words["scales"].split():
        return f"{number(written, locale)}{scale}{sign}"
    if sign == "%":
        amount = _before_noun(written, False, locale) if locale.code == "de" else None
        return f"{amount or number(written, locale)}{scale} {locale.words['percent']}"
    key = _NAMED[sign]
    whole, decimals = _parts(written)
    has_cents = sign in _CURRENCIES and len(decimals) == 2 and not scale
    if has_cents:
        written = whole
    count = 1 if written == "1" and not scale else 2
    if sign in _CURRENCIES:
        name = get_currency_name(key, count, locale.code)
        name = name if locale.code == "de" else name.lower()
        # A dollar sign stands for pesos too, so it does not say whose dollars.
        if sign == "$":
            name = name.split()[0].removeprefix("US-")
    else:
        name = unit_name(key, count, locale.code)
    if scale:
        of = "" if scale.strip() in ("mil", "mille") else locale.words["of"]
        return f"{_scaled(written, scale, locale)} {of} {name}"
    of = locale.words["of"] if whole.endswith("000000") and (has_cents or not decimals) else ""
    spoken = f"{_before_noun(written, locale.is_feminine(name), locale)} {of} {name}"
    if has_cents and int(decimals):
        return locale.words["money"].format(whole=spoken, cents=locale.spell(int(decimals)))
    return spoken


def _time(hour: str, minute: str, locale: Locale) -> str:
    spoken = _before_noun(str(int(hour)), locale.code != "de", locale)
    form = locale.words["time" if int(minute) else "on_the_hour"]
    if int(hour) < 2:
        form = form.replace("heures", "heure").replace("horas", "hora")
    return form.format(hour=spoken, minute=locale.spell(int(minute)))


def _ordinal(match: re.Match[str], locale: Locale) -> str:
    if not int(match[1]):
        return match[0]
    spoken = locale.spell(int(match[1]), "ordinal")
    if match[2] == "ª":
        return re.sub(r"o\b", "a", spoken)
    return "première" if match[1] == "1" and match[3] in ("re", "ère") else spoken


def _day(day: int, locale: Locale, before: str) -> str:
    if locale.code == "de":
        endings = {"der": "", "am": "n", "vom": "n", "zum": "n", "den": "n", "dem": "n", "bis": "n"}
        return locale.spell(day, "ordinal") + endings.get(before, "r")
    return (day == 1 and locale.words.get("first_day")) or locale.spell(day)


def _date(day: str, month: str, year: str, locale: Locale, before: str) -> str:
    return locale.words["date"].format(
        day=_day(int(day), locale, before),
        month=get_month_names(locale=locale.code)[int(month)],
        year=locale.spell(int(year), "year"),
    )
