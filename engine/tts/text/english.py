"""The English vocabulary that clause splitting and normalisation consult."""

from babel.dates import get_day_names, get_month_names

from antiphon.engine.tts.text import units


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

MONTH_NAMES = tuple(name.lower() for name in get_month_names(locale="en").values())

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
    "appt.": "appointment",
    "acct.": "account",
    "tel.": "telephone",
    "no.": "no",
    "sept.": "september",
    **{name[:3] + ".": name for name in MONTH_NAMES if name != "may"},
}
"""These end a sentence only when a capital follows."""

BEFORE_A_NUMBER = {
    "no.": "number",
    "apt.": "apartment",
    "ste.": "suite",
    "ext.": "extension",
    "rm.": "room",
    "bldg.": "building",
    "fig.": "figure",
    "vol.": "volume",
    "pp.": "pages",
}

DAYS = {f"{name[:3].lower()}.": name for name in get_day_names(locale="en").values()}
DAYS |= {"tues.": "Tuesday", "thurs.": "Thursday"}

STREETS = {
    "st.": "street",
    "dr.": "drive",
    "ave.": "avenue",
    "blvd.": "boulevard",
    "rd.": "road",
    "ln.": "lane",
    "ct.": "court",
    "pl.": "place",
    "hwy.": "highway",
    "pkwy.": "parkway",
}
STREET_KINDS = frozenset(STREETS.values()) | _words("way terrace")
COMPASS = {"N": "north", "S": "south", "E": "east", "W": "west"}
COMPASS |= {"NE": "northeast", "NW": "northwest", "SE": "southeast", "SW": "southwest"}
IN_AN_ADDRESS = _words("suite ste apt apartment unit floor building room ne nw se sw")

SHORTHAND = {
    "w/": "with",
    "w/o": "without",
    "and/or": "and or",
    "N/A": "not applicable",
    "vs": "versus",
    "°C": "degrees Celsius",
    "°F": "degrees Fahrenheit",
    "%": "percent",
}

NUMBERED = _words("war chapter part phase type stage volume act class level title article")
MONARCHS = _words("Henry Edward George Charles Louis Elizabeth Richard William James Paul Leo")

MONTHS = frozenset(MONTH_NAMES) | {name[:3] for name in MONTH_NAMES} | {"sept"}

CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
    "₩": ("won", "won", "jeon", "jeon"),
    "R$": ("real", "reais", "centavo", "centavos"),
    "CHF": ("Swiss franc", "Swiss francs", "centime", "centimes"),
    **{
        sign: (f"{whose} dollar", f"{whose} dollars", "cent", "cents")
        for whose, signs in {
            "US": "US$ USD",
            "Canadian": "C$ CA$ CAD",
            "Australian": "A$ AU$ AUD",
        }.items()
        for sign in signs.split()
    },
}
CURRENCIES |= {"EUR": CURRENCIES["€"], "GBP": CURRENCIES["£"], "JPY": CURRENCIES["¥"]}

SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}

UNITS = {
    symbol: tuple(units.unit_name(key, count, "en").replace("-", " ") for count in (1, 2))
    for symbol, key in units.IN_ENGLISH.items()
} | {
    "¢": ("cent", "cents"),
    "bpm": ("beat per minute", "beats per minute"),
    "Mbps": ("megabit per second", "megabits per second"),
    "Gbps": ("gigabit per second", "gigabits per second"),
    "mAh": ("milliamp hour", "milliamp hours"),
    "dB": ("decibel", "decibels"),
}
AFTER_A_FRACTION = _words("of a an off full price cup inch") | {one for one, _ in UNITS.values()}

NOT_PLURAL = _words(
    "is was has as this its his us yes thus plus unless perhaps always does expires works ships "
    "arrives leaves departs starts ends needs shows says remains appears looks seems belongs lands"
)

BEFORE_A_DATE = _words("on expires expiry expiration exp due until since dated")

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
