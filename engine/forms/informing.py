"""Brings an agent's documents and its thinker into a reply.

A capable model gets the best passages in its prompt. A model that the forms lead would garble them,
and would take longer to read them than a caller waits, so the best one is said as it is written.
"""

import re
from collections import deque
from dataclasses import replace
from itertools import pairwise

from antiphon.engine.compute import Due
from antiphon.engine.forms import planning, requests, wording
from antiphon.engine.forms.arguments import tool_call
from antiphon.engine.forms.moves import Move
from antiphon.engine.forms.outcomes import Outcome
from antiphon.engine.forms.transcript import MOST_LINES, Line, Transcript
from antiphon.engine.llm.base import ChatRequest

_PASSAGES = "(From your documents, which the caller cannot see. Use only what answers them.\n{})"
_NO_PASSAGE = (
    "(Your documents have nothing on this. If it asks for a fact about your business that neither "
    "your instructions nor a tool can give, say that you don't know.)"
)
_STAND_IN = "May I ask something?"
"""What the forms see of a question. It must hold nothing that could be a value, such as "one"."""
_RECENT_LINES = 3
_QUESTION = re.compile(
    r"\?|^(do|does|can|could|is|are|what|where|when|who|which|why|how)\b"
    r"|\b(tell me|help me|wondering|explain|recommend)\b"
    # A transcript often lacks the question mark, and may spell "there" wrongly.
    r"|\b((is|are) the(re|ir)|(do|can|could) (you|i|we))\b",
    re.I,
)


async def with_passages(request: ChatRequest, due: Due) -> ChatRequest:
    """They follow the caller's last words, so the rest of the prompt stays in the KV cache."""
    last = request.messages[-1] if request.messages else None
    if not (request.knowledge and last and last.role == "user"):
        return request
    found = await request.knowledge.search(last.text, due)
    if not (found.passages or (found.is_for_documents and not request.thinker)):
        return request
    passages = "\n".join(each.quoted for each in found.passages)
    note = _PASSAGES.format(passages) if passages else _NO_PASSAGE
    noted = replace(last, text=f"{last.text}\n\n{note}")
    return replace(request, messages=(*request.messages[:-1], noted))


class Informer:
    """Answers one call's questions for a model that the forms lead, and remembers those answers."""

    def __init__(self) -> None:
        self._answers: deque[str] = deque(maxlen=MOST_LINES)

    def for_forms(self, call: Transcript) -> Transcript:
        """The call without what is answered here.

        "Can I book a private room?" would otherwise leave a booking open, and a passage's times and
        prices could fill it in. The turns keep their places, so no yes moves up to a read-back.
        """
        request = call.request
        if not request.knowledge:
            return call
        messages = list(request.messages)
        for at, (asked, said) in enumerate(pairwise(request.messages)):
            if (asked.role, said.role) != ("user", "assistant"):
                continue
            text = said.text.strip()
            for answer in self._answers:
                if text.startswith(answer) or (said.cut and answer.startswith(text)):
                    messages[at] = replace(asked, text=_STAND_IN)
                    messages[at + 1] = replace(said, text=f"Certainly.{text[len(answer) :]}")
        tools = tuple(tool for tool in request.tools if tool.name != request.thinker)
        return replace(call, request=replace(request, messages=tuple(messages), tools=tools))

    async def answer(self, call: Transcript, planned: Move) -> Move | None:
        """The reply to a question that is for the documents or the thinker, if this is one.

        `call` is from `for_forms`, and `planned` is what the forms would do with it.
        """
        request = call.request
        if not request.knowledge or request.must_call or call.speaker_at(call.latest) != "caller":
            return None
        line = call.lines[call.latest]
        if await _calls_off_the_thinker(call, line):
            return Move(say=wording.DROPPED)
        asks = _QUESTION.search(line.text) is not None
        if not (planned.talk or (asks and await _may_be_overruled(call, planned))):
            return None
        rivals = tuple(tool.description for tool in request.allowed_tools)
        found = await request.knowledge.search(line.text, call.due, rivals)
        if found.is_sure:
            return await self._saying(call, found.passages[0].text)
        if found.passages and planned.talk and asks:
            return await self._saying(call, f"{wording.MAY_HELP} {found.passages[0].text}")
        recent = (each.call.name for each in call.lines[-_RECENT_LINES:] if each.call)
        is_about_a_result = any(name != request.thinker for name in recent)
        if not (planned.talk and asks and found.is_for_documents) or is_about_a_result:
            return None
        if request.thinker and request.tool_choice == "auto":
            return Move(calls=(tool_call(call.forms[request.thinker], {"query": line.text}),))
        return await self._saying(call, wording.DO_NOT_KNOW)

    async def _saying(self, call: Transcript, text: str) -> Move:
        """A form that was open before this question gets its next question, or its read-back."""
        if text not in self._answers:
            self._answers.append(text)
        follow = await planning.follow_up(call.with_last_words(_STAND_IN))
        return replace(follow, talk=False, say=f"{text} {follow.say}".strip())


async def _calls_off_the_thinker(call: Transcript, line: Line) -> bool:
    """The forms have no request open then, and would take "never mind" for a goodbye."""
    pending = [each.call.name for each in call.lines if each.call and each.message.pending]
    is_thinking = call.request.thinker in pending
    return is_thinking and "bye" not in line.text.lower() and await requests.gives_up(call, line)


async def _may_be_overruled(call: Transcript, planned: Move) -> bool:
    """ "Do I need to book?" sounds like a booking. "Can I book for Friday?" gives one a value."""
    form = await requests.open_request(call)
    return not (planned.calls or (form and await planning.changed_slots(call, form)))


async def thinkers_answer(call: Transcript) -> Move | None:
    """It is said word for word. If the caller has withdrawn the question, it is only offered."""
    line = call.lines[call.latest] if call.lines else None
    if not (line and line.call and line.call.name == call.request.thinker):
        return None
    # An answer in prose may sound like a failure, so only the server's own report of one counts.
    if line.message.pending or isinstance(line.parsed, dict):
        return None if line.message.pending else Move(say=wording.OUTCOMES[Outcome.FAILED])
    if line.message.late and await _was_withdrawn(call, line):
        return Move(say=wording.ANSWER_HAS_COME)
    return Move(say=line.message.text)


async def _was_withdrawn(call: Transcript, result: Line) -> bool:
    last = next((each for each in reversed(call.lines) if each.speaker == "caller"), None)
    is_new = last is not None and last.text != result.arguments.get("query")
    return bool(last and is_new and await requests.gives_up(call, last))
