"""What the wording of an English message shows by itself, as a check on the reader.

The reader judges a whole message, and can overlook one clause of it. Where these patterns bear on
consent, a miss costs the caller one more read-back.
"""

import re
from datetime import date

from antiphon.engine.language.values import Kind, mentions

_OPEN_QUESTION = re.compile(
    r"(^|, |\b(and|in|on|at|for|from|to) )(what|which|where|when|who|how)\b"
    r"(?! about| does (that|this|it)|'s that| is that| do you (say|think)).*\?",
    re.I,
)
_CHECKS = re.compile(
    r"\b((al)?right|correct|accurate|ok(ay)?|good|fine|true|confirm|agree|go ahead|proceed|works?"
    r"|suits?|sounds?|do (it|that|so|this)|ready|acceptable|yes)\b",
    re.I,
)
_ASKS_OTHERWISE = re.compile(
    r"\b(change|cancel|wrong|else|first(?! class)|before(?! I| we| that)|hear|won't|will not)\b",
    re.I,
)
_AFFIRMS = re.compile(
    r"\b(yes|yeah|yep|yup|right|correct|exactly|perfect|go ahead|confirm(ed)?)\b", re.I
)
_BAD_NEWS = re.compile(r"\b(not|sorry|afraid|unfortunately|but|only|cannot|full)\b|n't", re.I)
_ASKS = (
    r"(?:and |also,? |but )?(?:please )?(?:(?:what|where|which|who|how)\b(?! I\b)"
    r"|(?:(?:can|could|will) you )?(?:please |also )*(?:tell|give|let) me\b"
    r"|(?:do you (?:have|know)|(?:may|can|could) I (?:have|get|know)) (?:the|their|its)\b)"
)
_SIDE_QUESTION = re.compile(
    rf"{_ASKS}|(and |also,? )?(is|are|do|does|will)\b.*\?$|do (you|they) ", re.I
)
_BEFORE_A_QUESTION = re.compile(rf"(?<=[.?!])\s+|[,.]? ?\b(?={_ASKS})", re.I)
_PROPOSES = re.compile(r"\b(about|possible|okay|ok|fine|change|make|if)\b", re.I)
_HOLDS_BACK = re.compile(
    # In "Okay, what does it cost?", the "okay" only opens the question.
    rf"^(ok(ay)?|(all ?)?right|well),? {_ASKS}"
    r"|\b(before (you|we|I)|first(?=\W*$)|hold (off|on)|hang on|until (I|we)|unless|as long as"
    r"|only if|I meant|switch|instead|rather|earlier|(?<!you )later|except|was that|did you say"
    r"|repeat|(week|day) (after|before))\b|(^|[.,] |you )wait\b",
    re.I,
)
_GET_CONSENT = (
    r"\b(check\w* with|confirm(ing)?|agree\w*|permission|ask(ing)?(?! (for|what|the \w+ for)))\b"
)
_DEMANDS_CONSENT = re.compile(
    rf"{_GET_CONSENT}.*\b(before|first)\b|\b(before|until|(never|not) .*without) .*{_GET_CONSENT}",
    re.I,
)
_WAIVES_CONSENT = re.compile(rf"(\bnot|n't|never|need to) {_GET_CONSENT}", re.I)
_PERSON = re.compile(
    r"(?<!\bmy )(?<!\bour )\b(speak|talk|word with|through|transfer|connect|human|robot|machine"
    r"|bot|computer|operator|agent|manager|supervisor|boss|owner|in charge"
    r"|staff|representative|reception|customer service)(s|r?ed|r?ing|ist)?\b"
    r"|\b(real|live|actual|a) person|\b(get|give) me some|\b(some|any)(one|body) (real|else|there)",
    re.I,
)
_PARTING = re.compile(
    r"bye\b|\b(hang up|end the call|see you|take care|farewell|cheerio|ciao|so long|talk (to you )?"
    r"(later|soon)|(good|nice|great|lovely) (day|night|one)|goodnight|(to|gotta|must) (go|run)"
    r"|(that|this)('s|'ll| is| was| will| would)( be)? (all|it|everything)|nothing (else|more)"
    r"|all (I need|for now|set)|(I'm|I am|we're|we are) (all )?(done|finished))",
    re.I,
)
_RULED_OUT = re.compile(
    r"\b(not|any ?\w* but|except|other than|instead of)( (on|at|for|the))* $", re.I
)


def sentences(text: str) -> list[str]:
    return [each for each in re.split(r"(?<=[.?!])\s+|\n+", text) if each.strip()]


def asks_for_a_value(text: str) -> bool:
    """Whether the text has a question such as "which city?", which no yes answers."""
    return any(_OPEN_QUESTION.search(each) for each in sentences(text))


def only_asks(text: str) -> bool:
    """Whether the text is nothing but such questions, apart from a word or two such as "okay"."""
    return all(asks_for_a_value(each) or len(each.split()) <= 2 for each in sentences(text))


def asks_about_it(text: str) -> bool:
    """Whether the text asks about something already on the table: "what is their address?"."""
    parts = [each for each in _BEFORE_A_QUESTION.split(text) if not _PROPOSES.search(each)]
    refers = re.search(r"\b(it|its|they|their|them|this|that)\b", text, re.I)
    return bool(refers) and any(re.match(_ASKS, each, re.I) for each in parts)


def last_question(text: str) -> str:
    """The last sentence that is a question. The stop in "Dr. Lee" or "5 p.m." ends none."""
    parts = re.split(r"(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!\.m\.)(?<=[.?!])\s+", text)
    return next((each for each in reversed(parts) if "?" in each), "")


def is_a_check(question: str) -> bool:
    """Whether it is a question such as "is that right?" or "shall I go ahead?"."""
    return _CHECKS.search(question) is not None


def asks_otherwise(question: str, own_words: str) -> bool:
    """Whether a yes to it would mean something else, as to "do you want to change anything?".

    `own_words` are the tool's and the values', so that a tool which cancels may ask to cancel.
    """
    return any(
        each[0].lower() not in own_words.lower() for each in _ASKS_OTHERWISE.finditer(question)
    )


def affirms(answer: str, statement: str) -> bool:
    """Whether the answer says outright that the statement is so, and that is no bad news."""
    return bool(_AFFIRMS.search(answer)) and not _BAD_NEWS.search(statement)


def holds_back(answer: str) -> bool:
    """Whether a yes comes with a condition, a delay or a wish for something else."""
    return _HOLDS_BACK.search(answer) is not None


def names_a_date_or_time(text: str, today: date) -> bool:
    said = mentions(text, today)
    return any(each.kind in (Kind.DATE, Kind.TIME) and not each.doubtful for each in said)


def without_side_questions(text: str, today: date) -> str:
    """The text less its questions that propose no change, unless that would leave nothing."""

    def is_aside(words: str) -> bool:
        if not _SIDE_QUESTION.match(words) or _PROPOSES.search(words):
            return False
        return not names_a_date_or_time(words, today)

    parts = _BEFORE_A_QUESTION.split(text)
    kept = [each for each in parts if not is_aside(each)]
    return text if len(kept) in (0, len(parts)) else " ".join(kept)


def rules_out(text: str, start: int) -> bool:
    """Whether the value at this place is one that is not wanted, as in "any day but Friday"."""
    return _RULED_OUT.search(text[max(0, start - 40) : start]) is not None


def ends_a_name(text: str, start: int) -> bool:
    """Whether the words at this place follow others of a name, as in "Ace Hotel Chicago"."""
    return (
        re.search(r"[\w,] [A-Z][\w']*[a-z] [A-Z][\w']*[a-z] $", text[max(0, start - 60) : start])
        is not None
    )


def demands_consent(rule: str) -> bool:
    """Whether an instruction says, in one of the usual ways, to ask before acting."""
    return bool(_DEMANDS_CONSENT.search(rule)) and not _WAIVES_CONSENT.search(rule)


def mentions_a_person(text: str) -> bool:
    """Whether the words are about speaking to someone, or not to a machine."""
    return _PERSON.search(text) is not None


def takes_leave(text: str, question: str) -> bool:
    """Whether the words end a call, by themselves or as a no to "anything else?"."""
    declines = re.match(r"(no|nope|nothing)\b", text, re.I) and "else" in question.lower()
    return bool(_PARTING.search(text) or declines)
