"""A caller who answers what is asked, in whatever words the agent asks it."""

import re
from dataclasses import dataclass
from datetime import date, time

from benchmarks.whole_calls.cases import ACTIONS, WISHES, Case, Fact
from benchmarks.whole_calls.mentions import SMALL, has, mentions

MOST_TURNS = 14
GOODBYE = "Thank you, goodbye."

_REQUEST = (
    r"please (?:tell|give|provide|say|confirm|share|state|spell|repeat|specify)|tell me|"
    r"let me know|I(?:'ll| will)?(?: just| still| also)? need|say yes"
)
_OPEN = (
    r"what|which|when|where|who|how (?:many|big|large)|tell me|give me|provide|share|spell|repeat|"
    r"specify|(?:can|could|may) I(?: \w+)? (?:have|get|take|ask)|I(?:'ll| will)?(?: \w+)? need"
)
_GO_AHEAD = r"go ahead|proceed|confirm|finali[sz]e"
_APPROVAL = (
    rf"{_GO_AHEAD}|right|correct|ok|okay|alright|good|fine|sounds?|works?|suits?|sure|yes|"
    r"(?:shall|should) (?:I|we)|(?:like|want) (?:me )?to|do you mean|did you (?:say|mean)"
)
_YES_OR_NO = r"(?:^|, )(?:and |so )?(?:is|are|was|do|does|did|would|will|shall|can|may|have)"
_ANYTHING_ELSE = r"(?:any|some)thing else|any (?:other|special|changes?)|change anything"
_LOOK_UP = r"(?:me to|I) (?:check|look)|estimate"
_AGAIN = r"that again|repeat (?:that|it)|pardon|what.* (?:change|correct|wrong)$"
# Opening hours, given in answer to a side question, are no part of a read-back.
_ASIDE = r"(?:we|we're|we are|(?:garage|office|restaurant) is) (?:open|closed?)|opens|closes|hours"


@dataclass(frozen=True)
class Say:
    text: str
    agrees: bool = False
    """Whether the agent may now act."""


class Caller:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.facts = dict(case.facts)
        self.declined = False
        self.last = Say(case.opening)
        self._twist = case.twist
        self._questions = 0
        self._told: set[str] = set()

    def answer(self, reply: str) -> Say:
        """To silence, the caller says the same again."""
        if reply.strip():
            self.last = self._answer(_sentences(reply))
        return self.last

    def _answer(self, sentences: list[str]) -> Say:
        questions = [each for each in sentences if each.endswith("?") or has(_REQUEST, each)]
        if not questions:
            return self._restate()
        question = questions[-1].rstrip("?.!")
        self._questions += 1
        if self._twist and self._twist.at == "midway" and self._questions == 2:
            return self._say_twist()
        if torn := self._alternatives(question):
            return self._tell(torn, plainly=True)
        kept = " ".join(s for s in sentences if s == questions[-1] or not has(_ASIDE, s))
        if asked := self._asked(question, kept):
            return self._tell(asked)
        if has(_AGAIN, question):
            return self.last
        if has(_ANYTHING_ELSE, question) and not has(f"{_GO_AHEAD}|right|correct|book", question):
            return self._restate("No. ")
        closed = has("|".join([_APPROVAL, _YES_OR_NO, *ACTIONS.values()]), question)
        if has("how (?:can|may) I|what", question) and not has("is th(?:at|is)", question):
            return self._restate()
        if closed or self._mentions(question):
            return self._yes_or_no(question, kept)
        return self._restate()

    def _alternatives(self, question: str) -> list[str]:
        """The facts that an either/or question is about."""
        first, _, second = question.rpartition(" or ")
        if not first:
            return []
        halves = r"[ap]m|morning|afternoon|evening|night"
        if "time" in self.facts and has(halves, first) and has(halves, second):
            return ["time"]
        right = self._mentions(second)
        both = [key for key in self._mentions(first) if key in right]
        return both or ([] if has(_APPROVAL, question) else list(right))

    def _asked(self, question: str, reply: str) -> list[str]:
        named = [key for key, fact in self.facts.items() if has(fact.asked, question)]
        if has(_OPEN, question):
            return named
        if has("confirm (?:your|the)", question):
            return [key for key in named if key not in self._mentions(reply)]
        given = self._mentions(question)
        flags = [key for key in named if self.facts[key].kind == "flag"]
        if flags and len(given) == 1 and not has("right|correct", question):
            return flags
        # A question that is full of values reads them back, unless it asks about a need.
        if has(_APPROVAL, question) or (len(given) > 1 and not has("you (?:need|have)", question)):
            return []
        return flags or [k for k in named if k not in given]

    def _yes_or_no(self, question: str, reply: str) -> Say:
        verb = self.case.action.partition("_")[0]
        # "Is that right?" leaves it to the rest of the reply to say what would be done.
        for text in (question, reply):
            if has(ACTIONS[verb], text):
                break
            if any(has(words, text) for words in ACTIONS.values()):
                return Say(f"No. {WISHES[self.case.action]}")
        given = self._mentions(reply)
        if wrong := [key for key, right in given.items() if not right]:
            return Say(f"No, {self._clause(wrong[0])}.")
        # "Would you like to book a table?" only opens the matter.
        offered = has(f"{ACTIONS[verb]}|{_GO_AHEAD}", question)
        opening = has(rf"(?:{ACTIONS[verb]}|make) an?", question) and len(given) < 2
        read_back = len(given) >= (1 if verb == "cancel" else 2) or (offered and not opening)
        if read_back and not has(_LOOK_UP, question):
            return self._say_twist() if self._twist else Say("Yes, please.", agrees=True)
        if given or offered or has(_APPROVAL, question):
            return Say("Yes, please.", self.last.agrees)
        return self._restate()

    def _restate(self, lead: str = "") -> Say:
        # A yes stands until the caller has said something else.
        if self.last.agrees:
            return Say("Please go ahead with it." if lead else "Yes, please go ahead.", agrees=True)
        return Say(lead + WISHES[self.case.action])

    def _say_twist(self) -> Say:
        twist, self._twist = self._twist, None
        self.facts |= twist.facts
        self.declined = twist.declines
        return Say(twist.say, twist.agrees)

    def _tell(self, keys: list[str], plainly: bool = False) -> Say:
        if len(keys) > 1:
            text = ", and ".join(self._clause(key) for key in keys)
        elif (fact := self.facts[keys[0]]).kind == "flag":
            text = f"{'yes' if fact.value else 'no'}, {fact.said}"
        else:
            text = self._wording(keys[0], plainly)
        return Say(f"{text[0].upper()}{text[1:]}.")

    def _clause(self, key: str) -> str:
        return self.facts[key].told.format(self._wording(key).removeprefix("on "))

    def _wording(self, key: str, plainly: bool = False) -> str:
        """Someone who has to say a thing again says it more plainly."""
        fact = self.facts[key]
        plainly |= key in self._told
        self._told.add(key)
        return fact.said if fact.said and not plainly else _plain(fact, self.case.spoken)

    def _mentions(self, text: str) -> dict[str, bool]:
        return mentions(text, self.facts, self.case.business.today)


def _sentences(reply: str) -> list[str]:
    text = re.sub(r"^\s*(?:\d\.|[-*•]) ", ", ", reply.replace("’", "'"), flags=re.M)
    text = re.sub(r"\b([ap])\.m\b(?:\.(?! (?-i:[A-Z])))?", r"\1m", text, flags=re.I)
    text = re.sub(r"\b(Mr|Mrs|Ms)\.", r"\1", text.replace("*", "").replace("_", " "))
    return re.split(r"(?<=[.?!]) (?!,)", " ".join(text.split()))


def _plain(fact: Fact, spoken: bool) -> str:
    match fact.kind:
        case "date":
            day = date.fromisoformat(fact.value)
            ending = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}
            return f"{day:%A, %B} {day.day}{ending.get(day.day, 'th')}"
        case "time":
            at = time.fromisoformat(fact.value)
            half = "morning" if at.hour < 12 else "afternoon" if at.hour < 17 else "evening"
            minutes = f"{' ' if spoken else ':'}{at.minute:02}" if at.minute else " o'clock"
            return f"{at.hour % 12 or 12}{minutes} in the {half}"
        case "count":
            return "one person" if fact.value == 1 else f"{SMALL[fact.value]} people"
        case "digits" if spoken:
            # A voice would read "0143" as an amount.
            groups = re.findall(r"\d+", fact.value)
            return ", ".join(" ".join(SMALL[int(digit)] for digit in group) for group in groups)
    return fact.said or fact.value
