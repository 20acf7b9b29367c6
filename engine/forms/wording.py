"""What the server itself says about a form: a question, a read-back, or a fact from a result.

These are not left to the chat model, since a value must reach the caller exactly as it will reach
the tool.
"""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from babel.dates import format_date

from antiphon.engine.forms.candidates import date_format, spoken_time
from antiphon.engine.forms.outcomes import Outcome
from antiphon.engine.forms.reader.questions import words_of
from antiphon.engine.forms.slots import TRUTHS, Form, Shape, Slot, shape_of
from antiphon.engine.language.lexicon import lexicon_for

WHAT_TO_CHANGE = "What should I change?"
NOT_UNDERSTOOD = "Sorry, I didn't catch that."
DROPPED = "All right, I'll leave that."
STILL_WAITING = "I'm still waiting for the answer on that."
NOT_YET = "That hasn't been done yet."
CANNOT = "I can't do that from here."
DO_NOT_KNOW = "I'm sorry, I don't know that."
MAY_HELP = "I'm not sure, but this may help."
ANSWER_HAS_COME = "I have the answer to your earlier question, should you still want it."
AVAILABLE = "That's available."
HANDING_OVER = "I'm putting you through now."
GOODBYE = "Thank you, goodbye."
OUTCOMES = {
    Outcome.DONE: "That's done.",
    Outcome.FAILED: "I'm sorry, that didn't go through.",
    Outcome.OPEN: "That has been asked for, but it isn't confirmed yet.",
}

_MOST_OPTIONS = 6
_LONGEST_DESCRIPTION = 10
"""In words. A longer one was written for a model, and not for a caller."""
_OWNER = re.compile(r"\b(the )?(caller|customer|user|guest|patient|client)'s\b", re.I)


def question(slot: Slot) -> str:
    about = _OWNER.sub("your", slot.about)
    about = re.sub(r"^an? ", "the ", about[:1].lower() + about[1:])
    is_plain = 0 < len(about.split()) <= _LONGEST_DESCRIPTION
    is_plain = is_plain and not re.search(r"\b(caller|customer|user)\b|[,;:]", about)
    if slot.shape is Shape.FLAG:
        return f"{_capital(_label(slot))}, yes or no?"
    if slot.label in ("date", "day", "time"):
        asked = f"What {slot.label} would you like?"
    elif slot.label == f"{slot.unit}s":
        asked = f"How many {slot.label}?"
    elif is_plain and re.fullmatch(r"how (many|much) \w+( (is|are) \w+)?", about):
        asked = f"{_capital(about)}?"
    elif counted := re.fullmatch(r"(?:the )?number of (\w+s|people)", about or slot.label):
        asked = f"How many {counted[1]}?"
    elif re.fullmatch(r"(your |customer |caller |guest |full )?name", slot.label) and (
        "name" not in about or re.search(r"your|full|first|customer|caller|guest", about)
    ):
        asked = "What is your full name?" if re.search("full|last", about) else "What is your name?"
    elif is_plain and re.match(r"(who|what|when|where|which|how)\b", about):
        asked = f"Can you tell me {about}?"
    elif is_plain and re.match(r"(your|the) ", about):
        asked = f"What is {about}?"
    elif is_plain and re.fullmatch(
        r"\w+ (of|for|to|where) .*|[\w-]+ (address|number|name|date|time)", about
    ):
        asked = f"What is the {about}?"
    else:
        asked = f"What is the {_label(slot)}?"
    if slot.shape is Shape.CHOICE and len(slot.options) <= _MOST_OPTIONS:
        asked += f" {_capital(_either([_option(each) for each in slot.options]))}?"
    return asked


def not_allowed(slot: Slot, value: Any) -> str:
    """For a value that the schema rules out."""
    numbers = [float(each) for each in slot.options if re.fullmatch(r"\d+", str(each))]
    least = slot.schema.get("minimum", min(numbers, default=None))
    most = slot.schema.get("maximum", max(numbers, default=None))
    if slot.shape is Shape.NUMBER:
        if isinstance(most, int | float) and float(value) > most:
            return f"I'm sorry, the most that I can take is {most:g}."
        if isinstance(least, int | float) and float(value) < least:
            return f"I'm sorry, the least that I can take is {least:g}."
    return "I'm sorry, I can't take that."


def which(slot: Slot, values: Sequence[Any], today: date) -> str:
    return f"Is that {_either([spoken(slot, each, today) for each in values], ', or ')}?"


def is_choice(text: str) -> bool:
    """Whether the text ends in a question that `which` has made."""
    return re.search(r"Is that [^?]{1,200}, or [^?]{1,60}\?$", text) is not None


def read_back(form: Form, values: Sequence[tuple[Slot, Any]], today: date, language: str) -> str:
    details = ", ".join(detail(slot, value, today, language) for slot, value in values)
    start = opening(form, language)
    return f"{start}{': ' if details else ''}{details}. {lexicon_for(language).go_ahead}"


def opening(form: Form, language: str) -> str:
    """How a read-back for this tool begins."""
    return f"{lexicon_for(language).confirming} {_action(form)}"


def is_read_back(text: str, language: str) -> bool:
    """Whether the text ends in a whole read-back of the server's."""
    words = lexicon_for(language)
    return words.confirming in text and text.endswith(words.go_ahead)


def detail(slot: Slot, value: Any, today: date, language: str = "en") -> str:
    said = spoken(slot, value, today, language)
    if language == "en" and slot.label in ("date", "day", "time"):
        return f"{'at' if slot.label == 'time' else 'on'} {said}"
    if slot.shape is Shape.DURATION and slot.unit and slot.label == f"{slot.unit}s":
        return said
    return f"{_label(slot)} {said}"


def fact(field: str, value: Any, today: date) -> str:
    label = words_of(field)
    if (truth := TRUTHS.get(str(value).lower())) is not None:
        return f"{_capital(label)}: {'yes' if truth else 'no'}."
    slot = Slot(field, {}, Shape.CODE if shape_of(field, {}) is Shape.CODE else Shape.TEXT)
    said = re.sub(r":00(?= [AP]M$)", "", spoken(slot, value, today))
    return f"The {label} is {said}."


def spoken(slot: Slot, value: Any, today: date, language: str = "en") -> str:
    text = str(value)
    if isinstance(value, bool) or slot.shape is Shape.FLAG:
        words = lexicon_for(language)
        return words.yes if TRUTHS.get(text.lower()) else words.no
    if day := _as_date(slot, text):
        return _spoken_date(day, today, language)
    if clock := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", text):
        moment = time(int(clock[1]), int(clock[2]))
        return spoken_time(moment) if language == "en" else f"{moment:%H:%M}"
    if slot.shape in (Shape.PHONE, Shape.CODE) and re.fullmatch(r"\+?\d{3,}", text):
        return digits(text)
    if slot.shape is Shape.DURATION and slot.unit and re.fullmatch(r"[\d.]+", text):
        return f"{text} {slot.unit}{'' if text == '1' else 's'}"
    if slot.in_cents and text.isdecimal():
        return f"{text} cents"
    # The voice would obey markup, or pass over it, and the caller would not hear it.
    return " ".join(re.sub(r"[<>\[\]{}*_`#]", " ", text).split())


def digits(number: str) -> str:
    """Grouped so that the voice reads each digit, and not "four million"."""
    if len(number) == 10 and number[0] not in "0+":
        return f"{number[:3]}-{number[3:6]}-{number[6:]}"
    return " ".join(number)


def _as_date(slot: Slot, text: str) -> date | None:
    for pattern in (date_format(slot), "%Y-%m-%d"):
        try:
            return datetime.strptime(text, pattern).date()
        except ValueError:
            pass
    return None


def _spoken_date(day: date, today: date, language: str) -> str:
    if language != "en":
        return format_date(day, "full", lexicon_for(language).locale)
    # The year goes without saying only if a listener would assume it.
    is_next = today <= day < today + timedelta(days=330)
    return format_date(day, "EEEE, MMMM d" if is_next else "MMMM d, y", "en")


def _action(form: Form) -> str:
    """ "Book a table", from the description if it begins with such a phrase."""
    opening = re.split(
        r"[.,;:(]| (?:once|when|after|if|based|with|for|given) ", form.tool.description
    )[0]
    opening = re.sub(r"\bthe caller\b(?!')", "you", re.sub(r"another \w+'s", "another", opening))
    words = re.sub(r"[^\w' ]", " ", _OWNER.sub("your", opening)).split()
    is_order = bool(words) and not re.fullmatch(r"\w+s|a|an|the|this|use|call", words[0].lower())
    if is_order and len(words) <= _LONGEST_DESCRIPTION:
        return " ".join([words[0].lower(), *words[1:]])
    return words_of(form.name)


def _label(slot: Slot) -> str:
    return re.sub(r"phone$", "phone number", re.sub(r"^num ", "number of ", slot.label))


def _option(option: Any) -> str:
    return str(option).replace("_", " ")


def _either(words: Sequence[str], last_joint: str = " or ") -> str:
    return last_joint.join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
