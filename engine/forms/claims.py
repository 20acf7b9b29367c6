"""Tells whether a sentence of the model's claims something that no tool's result bears out."""

import re
from dataclasses import dataclass
from typing import Self

from antiphon.engine.forms import requests, wording
from antiphon.engine.forms.outcomes import Outcome
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.transcript import LIKELY, Line, Transcript

_SURE = 0.9
"""With nothing under way a claim is unlikely, and to silence a true sentence is a fault too."""
_MOST_NOTES = 3
_UNRELATED = 0.05
_DONE = r"booked|reserved|confirmed|sent|set|transferred|cancell?ed|added|placed|paid|scheduled"
# The commonest claims are caught by their form, whatever the reader makes of them.
_PLAIN_CLAIM = re.compile(
    rf"\b(I|we)('ve| have)?( now| just| already| successfully)? ({_DONE})\b"
    rf"|\byour [\w :]{{1,50}} (is|are|has been|have been)( now| all| successfully)? ({_DONE})\b"
    r"|\b(I'm|I am) (now )?(transferring|connecting|putting) you"
    rf"|^\W*(all )?(done|{_DONE})\W*$",
    re.I,
)
_OWN_DEED = re.compile(
    r"\b(I|we)('ve| have)?( now| just| already)? "
    r"(?!check|look|search|locat)(\w+ed|sent|set|put|made)\b",
    re.I,
)


@dataclass(frozen=True)
class Standing:
    """How things really stand, for one reply."""

    call: Transcript
    truth: str
    """What is said in place of a false claim."""
    under_way: bool
    """An action has been asked for and is not done, so the model is apt to say that it is."""

    @classmethod
    async def of(cls, call: Transcript) -> Self:
        last = call.lines[call.latest] if call.latest >= 0 else None
        if any(line.message.pending for line in call.lines):
            return cls(call, wording.STILL_WAITING, True)
        if last and last.call and await _is_action(call, last):
            outcome = await call.outcome(last)
            return cls(call, wording.OUTCOMES[outcome], outcome is not Outcome.DONE)
        form = await requests.open_request(call)
        if form and await call.acts(form):
            return cls(call, wording.NOT_YET, True)
        return cls(call, wording.NOT_YET if call.forms else wording.CANNOT, False)

    async def is_false(self, sentence: str) -> bool:
        if sentence.endswith("?"):
            # "I've booked it, is there anything else?" makes its claim before it asks.
            sentence = sentence.rpartition(", ")[0]
            if re.match(
                r"(is|are|do|does|did|has|have|shall|should|would|can|if)\b", sentence, re.I
            ):
                return False
        if not await self._is_claim(sentence):
            return False
        for note in self.call.news[-_MOST_NOTES:]:
            if _shares_a_verb(sentence, note) or await self._is_claim(note[:300]):
                return False
        if self.under_way:
            return True
        for line in reversed(self.call.lines):
            if line.call and await self.call.outcome(line) is not Outcome.DONE:
                return True
            if line.call and await self._bears_out(line, sentence):
                return False
        return True

    async def _is_claim(self, sentence: str) -> bool:
        if _PLAIN_CLAIM.search(sentence):
            return True
        # "You ordered a tea" only recalls the caller's own words.
        if len(sentence.split()) < 2 or re.match(
            r"you (ordered|asked|said|wanted)\b", sentence, re.I
        ):
            return False
        chance = (await self.call.read(questions.CLAIMS, sentence)).yes
        return chance > (LIKELY if self.under_way else _SURE)

    async def _bears_out(self, result: Line, sentence: str) -> bool:
        """A booking's result bears out "it is booked", but not "I have sent you a text"."""
        assert result.call
        call = self.call
        if await _is_action(call, result):
            form = call.forms.get(result.call.name)
            title = form.title if form else questions.titled(result.call.name)
            return (await call.read(questions.reports(title), sentence)).yes > _UNRELATED
        if _OWN_DEED.search(sentence):
            return False
        # A look-up may report what somebody else has done, such as an order that has been sent.
        if not re.search(rf"\b({_DONE})\b", sentence, re.I) or _shares_a_verb(
            sentence, result.text
        ):
            return True
        return (await call.read(questions.CLAIMS, result.text[:300])).yes > LIKELY


def _shares_a_verb(sentence: str, source: str) -> bool:
    said, told = (set(re.findall(rf"\b({_DONE})\b", each.lower())) for each in (sentence, source))
    return bool(said & told)


async def _is_action(call: Transcript, result: Line) -> bool:
    form = call.forms.get(result.call.name) if result.call else None
    return form is None or await call.acts(form)
