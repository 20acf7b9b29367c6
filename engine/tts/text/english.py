"""The English vocabulary that clause splitting and normalisation consult."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


LEADING_ABBREVIATIONS = {
    "mr.": "mister",
    "mrs.": "missus",
    "ms.": "miz",
    "dr.": "doctor",
    "prof.": "professor",
    "capt.": "captain",
    "lt.": "lieutenant",
    "sgt.": "sergeant",
    "sen.": "senator",
    "gov.": "governor",
    "rev.": "reverend",
    "mt.": "mount",
    "st.": "saint",
    "vs.": "versus",
    "e.g.": "for example",
    "i.e.": "that is",
    "approx.": "approximately",
}
"""These lead into the next word, so their full stop does not end a sentence."""

MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)

ABBREVIATIONS = {
    "etc.": "et cetera",
    "jr.": "junior",
    "sr.": "senior",
    "inc.": "incorporated",
    "ltd.": "limited",
    "corp.": "corporation",
    "dept.": "department",
    "ave.": "avenue",
    "blvd.": "boulevard",
    "rd.": "road",
    "no.": "no",
    "sept.": "september",
    **{name[:3] + ".": name for name in MONTH_NAMES if name != "may"},
}
"""These end a sentence only when a capital follows."""

MONTHS = frozenset(MONTH_NAMES) | {name[:3] for name in MONTH_NAMES} | {"sept"}

CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}

SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}

UNITS = {
    "km": ("kilometer", "kilometers"),
    "cm": ("centimeter", "centimeters"),
    "mm": ("millimeter", "millimeters"),
    "ft": ("foot", "feet"),
    "mi": ("mile", "miles"),
    "kg": ("kilogram", "kilograms"),
    "g": ("gram", "grams"),
    "mg": ("milligram", "milligrams"),
    "lb": ("pound", "pounds"),
    "lbs": ("pound", "pounds"),
    "oz": ("ounce", "ounces"),
    "ml": ("milliliter", "milliliters"),
    "tsp": ("teaspoon", "teaspoons"),
    "tbsp": ("tablespoon", "tablespoons"),
    "ms": ("millisecond", "milliseconds"),
    "min": ("minute", "minutes"),
    "hr": ("hour", "hours"),
    "hrs": ("hour", "hours"),
    "mph": ("mile per hour", "miles per hour"),
    "km/h": ("kilometer per hour", "kilometers per hour"),
    "MB": ("megabyte", "megabytes"),
    "GB": ("gigabyte", "gigabytes"),
    "TB": ("terabyte", "terabytes"),
    "°C": ("degree Celsius", "degrees Celsius"),
    "°F": ("degree Fahrenheit", "degrees Fahrenheit"),
    "°": ("degree", "degrees"),
    "%": ("percent", "percent"),
}

SYMBOLS = {"&": "and", "+": "plus", "=": "equals", "×": "times", "÷": "divided by", "@": "at"}

BEFORE_A_YEAR = MONTHS | _words("in since until by from of year during before after circa was")

OPENS_PHRASE = _words(
    "and but or so because although while when where which who that if unless until "
    "in on at to for with from by about into through during after before between like as"
)

DETERMINERS = _words("a an the my your his her its our their this these those some any no")

_PRONOUNS = _words("i we they he she it i'm i'd i'll it's")
_AUXILIARIES = _words(
    "is are was were be been am has have had do does did can could will would should may might must"
)
BINDS_TO_NEXT = (
    OPENS_PHRASE | DETERMINERS | _PRONOUNS | _AUXILIARIES | _words("of not very most more than")
)
