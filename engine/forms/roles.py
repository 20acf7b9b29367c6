"""Tells the two ends of a pair apart: from and to, check-in and check-out, payer and payee.

The reader finds such values well, but often gives both to the same end. The small words just before
a value settle it.
"""

import re
from typing import Literal

from antiphon.engine.forms.slots import Form, Shape, Slot

Role = Literal["start", "end"]

_START_NAME = re.compile(r"\b(from|origin|source|depart\w*|leaving|start\w*|pick ?up|check ?in)\b")
_END_NAME = re.compile(r"\b(to|destination|return|end|drop ?off|check ?out|inbound|recipient)\b")
_FILLER = r"(?: (?:the|a|an|on|my|your|his|her|their|[\w]+'s))*\W*$"
_CHANGE = re.compile(r"\b(change|move|switch|set|update|push)\b")
_PREPOSITIONS: dict[Role, re.Pattern[str]] = {
    "start": re.compile(rf"\b(from|out of){_FILLER}"),
    "end": re.compile(rf"\b(to|into|until|till?|through|up ?to){_FILLER}"),
}
_VERB = re.compile(
    r"\b(?:(?P<start>start|begin|pick|check(?:ing)?[ -]?in|depart|onward|outbound)"
    r"|(?P<end>return|back\b|drop|check(?:ing)?[ -]?out|end(?:s|ing)?\b|inbound))"
)


def role_of(form: Form, slot: Slot) -> Role | None:
    """None unless the form has both ends, with values of the same kind."""
    alike = [s for s in form.slots if (s.shape, s.options) == (slot.shape, slot.options)]
    ends = [each for each in alike if _END_NAME.search(each.label)]
    others = [each for each in alike if each not in ends]
    # Two dates are a pair whatever the first is called. Two pieces of text may be anything.
    is_plain_pair = len(others) == 1 and slot.shape is not Shape.TEXT
    starts = [each for each in others if is_plain_pair or _START_NAME.search(each.label)]
    if not (starts and ends):
        return None
    return "end" if slot in ends else "start" if slot in starts else None


def role_at(text: str, start: int) -> Role | None:
    """The end that the words before this place point to, as "back on the" does."""
    clause = re.split(r"[.?!;] |, ", text[:start].lower())[-1]
    for role, preposition in _PREPOSITIONS.items():
        # In "move the check-in to Friday", "to" only brings in the new value.
        if preposition.search(clause) and not (role == "end" and _CHANGE.search(clause)):
            return role
    verbs = list(_VERB.finditer(clause))
    return None if not verbs else "start" if verbs[-1]["start"] else "end"
