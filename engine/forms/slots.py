"""A tool as a form: its arguments, and the kind of value that each one takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from antiphon.engine.forms.reader.questions import titled, words_of
from antiphon.engine.forms.schemas import Schema, fits, inlined, without_null
from antiphon.engine.llm.base import Tool


class Shape(Enum):
    TEXT = auto()
    """A name, a place or a title: a run of somebody's words."""
    PROSE = auto()
    """A reason or a query. The caller's request itself will do."""
    DATE = auto()
    WEEKDAY = auto()
    TIME = auto()
    DURATION = auto()
    NUMBER = auto()
    PHONE = auto()
    CODE = auto()
    EMAIL = auto()
    CHOICE = auto()
    FLAG = auto()
    COMPOUND = auto()
    """A list or an object, which only the chat model can write."""


UNITS = {"second": 1, "minute": 60, "hour": 3600, "night": 86_400, "day": 86_400, "week": 604_800}
"""In seconds."""
TRUTHS = {"true": True, "yes": True, "false": False, "no": False}

_UNIT = "|".join(UNITS)
# Tried in order, first on the argument's name and then on the start of its description.
_SHAPES = (
    (Shape.EMAIL, r"\be ?-?mail( address)?$"),
    (Shape.PHONE, r"\b((tele)?phone|mobile|(contact|callback) number)( number| no)?$"),
    (Shape.DURATION, rf"\b(({_UNIT})s|mins|secs|duration|how long)\b"),
    (Shape.NUMBER, r"^(number|num|no|n) (of )?\w|\bhow (many|much)\b"),
    (Shape.CODE, r"\b(id|number|code|reference|ref|pin|zip|postcode)$"),
    (Shape.WEEKDAY, r"\b(weekday|day of (the )?week)\b"),
    (Shape.DATE, r"\b(date|day|dob|birthday)\b"),
    (Shape.TIME, r"\btime\b(?! ?zone)"),
    (
        Shape.NUMBER,
        r"\b(amount|count|quantity|qty|(party|group) size|guests|people|adults|children|age"
        r"|percent|price|budget|volume|rating)$",
    ),
    (Shape.PROSE, r"\b(reason|summary|query|question|issue|problem|complaint|description)$"),
)
_PERSON = (
    r"\b(human|person|staff|operator|agent|representative|manager|supervisor|advis[eo]r|colleague"
    r"|someone|team|desk|reception\w*|department|support|dispatcher|nurse)\b"
)
_HANDS_OVER = re.compile(
    r"\b(transfer|forward|hand|put|connect|pass|route)\w* (the |this )?(call\b|caller\b(?!'s))"
    rf"|\b(transfer|connect|put|hand ?(off|over)?|speak|talk)\w* .*{_PERSON}"
    r"|\b(escalate|hand ?off)\b|^(speak|talk) (to|with)\b"
    r"|\b(human|staff|operator|live agent|representative)\b.*\b(call|caller|speak|talk|transfer)",
    re.I,
)
_MONEY = re.compile(r"\b(amount|sum|price|dollars|cents|total)\b")
_HANGS_UP = re.compile(
    r"\bhang ?up|\b(end|close|finish)\w* (the )?(call|conversation)|goodbye", re.I
)
_SEARCHES = re.compile(r"availab|\b(search|find|discover|look ?up|free|open|slots|vacan)", re.I)
_FORMAT_HINT = re.compile(r"[,;:]? *(\(|\be\.g\.|\b(as|in|like) +\S*(YYYY|HH|ISO|DD|MM)|\. )")


@dataclass(frozen=True, eq=False)
class Slot:
    name: str
    schema: Schema
    shape: Shape
    required: bool = False
    part: str = ""
    """An argument that holds a date and a time has two slots, whose parts are "date" and "time"."""

    @property
    def key(self) -> str:
        return f"{self.name} {self.part}".strip()

    @property
    def description(self) -> str:
        return str(self.schema.get("description") or "")

    @cached_property
    def about(self) -> str:
        """The description, without its remarks on the format."""
        return "" if self.part else _FORMAT_HINT.split(self.description[:300])[0].strip(" .")

    @cached_property
    def label(self) -> str:
        name = words_of(self.name) or self.name
        if self.part:
            name = re.sub(r"\b(date ?time|date|time|timestamp|when|at)\b", "", name)
        return " ".join([*name.split(), self.part]).strip()

    @cached_property
    def title(self) -> str:
        return titled(self.label, self.about)

    @cached_property
    def stems(self) -> str:
        """A pattern for the start of any telling word in the slot's name."""
        words = [word for word in self.label.split() if len(word) > 3 and word != "number"]
        return "|".join(re.escape(word.removesuffix("s")[:5]) for word in words or [self.label])

    def is_named_in(self, text: str) -> bool:
        return re.search(rf"\b({self.stems})", text, re.I) is not None

    @property
    def is_free_text(self) -> bool:
        """Whether it holds sentences, and not a name. A whole answer is then its value."""
        is_message = re.search(r"\b(message|text|notes?|comments?|body|content)$", self.label)
        return self.shape is Shape.PROSE or (self.shape is Shape.TEXT and bool(is_message))

    @cached_property
    def in_cents(self) -> bool:
        return bool(re.search(r"\b(cents|pence)\b", f"{self.label} {self.description}", re.I))

    def takes(self, value: Any) -> bool:
        """Whether another tool's value will do here. Its "morning" is a string, but not a time."""
        is_clock = self.shape is not Shape.TIME or re.match(r"\d\d?:\d\d", str(value))
        is_day = self.shape is not Shape.DATE or re.search(r"\d", str(value))
        return bool(is_clock and is_day) and not self.part and fits(value, self.schema)

    @cached_property
    def options(self) -> list[Any]:
        listed = self.schema.get("enum")
        return [each for each in listed if each is not None] if isinstance(listed, list) else []

    @cached_property
    def unit(self) -> str | None:
        """The unit of a duration, if the schema names one."""
        text = f"{self.label} {self.description}".lower()
        found = re.search(rf"\b({_UNIT}|min|sec)s\b", text)
        return found and next(unit for unit in UNITS if unit.startswith(found[1]))


@dataclass(frozen=True, eq=False)
class Form:
    tool: Tool
    schema: Schema
    slots: tuple[Slot, ...]

    @property
    def name(self) -> str:
        return self.tool.name

    @cached_property
    def title(self) -> str:
        return titled(self.tool.name, self.tool.description)

    @cached_property
    def hands_over(self) -> bool:
        """Whether the tool passes the call to a person. Who asks for one has agreed to that."""
        is_money = any(_MONEY.search(slot.title.lower()) for slot in self.slots)
        return _HANDS_OVER.search(self.title) is not None and not is_money

    @cached_property
    def hangs_up(self) -> bool:
        return _HANGS_UP.search(self.title) is not None

    @cached_property
    def searches(self) -> bool:
        """Whether the tool lists what can be had, so that it is of use before a booking."""
        return _SEARCHES.search(self.title) is not None

    @property
    def is_flat(self) -> bool:
        """Whether the form can be filled in without the chat model."""
        combined = self.schema.keys() & {"anyOf", "oneOf", "allOf"}
        return not combined and all(slot.shape is not Shape.COMPOUND for slot in self.slots)


def forms_of(tools: Sequence[Tool]) -> dict[str, Form]:
    """By the tools' names. Raises InvalidInput for schemas that are too big."""
    schemas = zip(tools, inlined(tool.parameters for tool in tools), strict=True)
    return {tool.name: Form(tool, schema, slots_of(schema)) for tool, schema in schemas}


def slots_of(schema: Schema) -> tuple[Slot, ...]:
    properties, required = schema.get("properties"), schema.get("required")
    slots = []
    for name, whole in properties.items() if isinstance(properties, dict) else ():
        own = without_null(whole)
        # A strict schema requires every argument, and marks the optional ones as nullable.
        needed = isinstance(required, list) and name in required
        needed = needed and not (own != whole and fits(None, whole))
        slot = Slot(name, own, shape_of(name, own), needed)
        if _holds_date_and_time(slot):
            slots += [
                replace(slot, shape=Shape.DATE, part="date"),
                replace(slot, shape=Shape.TIME, part="time"),
            ]
        else:
            slots.append(slot)
    return tuple(slots)


def _holds_date_and_time(slot: Slot) -> bool:
    hint = re.search(r"YYYY-MM-DD.HH|date ?(and |/)?time", f"{slot.label} {slot.description}", re.I)
    is_text = slot.schema.get("type", "string") == "string" and not slot.options
    return is_text and (slot.schema.get("format") == "date-time" or hint is not None)


def shape_of(name: str, schema: Schema) -> Shape:
    """Schemas seldom say that a string is a date or a count, but their wording does."""
    kind, options = schema.get("type"), schema.get("enum")
    if kind in ("array", "object") or "properties" in schema:
        return Shape.COMPOUND
    if kind == "boolean":
        return Shape.FLAG
    shape = _shape_by_wording(words_of(name), str(schema.get("description") or "")[:300], schema)
    numeric = kind in ("integer", "number")
    if isinstance(options, list) and (words := [str(o).lower() for o in options if o is not None]):
        if set(words) <= TRUTHS.keys():
            return Shape.FLAG
        if all(re.fullmatch(r"\d\d:\d\d", word) for word in words):
            return Shape.TIME
        if all(word.endswith("day") and word != "today" for word in words) and len(words) > 2:
            return Shape.WEEKDAY
        if not all(re.fullmatch(r"-?[\d.]+", word) for word in words):
            return Shape.CHOICE
        numeric = True
    if numeric and shape not in (Shape.DURATION, Shape.CODE, Shape.PHONE):
        return Shape.NUMBER
    return shape


def _shape_by_wording(label: str, description: str, schema: Schema) -> Shape:
    formats = {"date": Shape.DATE, "time": Shape.TIME, "email": Shape.EMAIL}
    if isinstance(named := schema.get("format"), str) and named in formats:
        return formats[named]
    if re.search(r"YYYY|DD.MM|MM.DD", description, re.I):
        return Shape.DATE
    if re.search(r"H:MM", description, re.I):
        return Shape.TIME
    if (
        re.search(r"\b(name|title|city|address|location|message|text)$", label)
        and "mail" not in label
    ):
        return Shape.TEXT
    about = _FORMAT_HINT.split(description)[0].lower().strip(" .")
    if re.search(r"day of the week|weekday", about):
        return Shape.WEEKDAY
    # In "The city to visit on that day", only the first words say what the value is.
    head = re.split(r" (?:to|for|at|on|when|where|that|which|with|from) ", about)[0]
    head = re.sub(r"^(the|a|an) ", "", head)
    for text in (label, head):
        for shape, pattern in _SHAPES:
            if re.search(pattern, text):
                return shape
    return Shape.TEXT
