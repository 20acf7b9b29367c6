"""Decides whether and when a reply starts. Every reply starts here."""

import math
from collections import deque

from antiphon.engine.duplex.base import DuplexSession, SideWriter
from antiphon.engine.llm.base import Usage
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Cause, Refused, Respond
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.history.items import new_id
from antiphon.engine.session.speaking.assistant import Assistant
from antiphon.engine.session.speaking.side_responses import SideResponses

# Many clients follow a commit or a tool's result with a request for a response. The server's own
# answer waits this long for theirs, which would otherwise be refused as a second one.
CLIENT_FIRST_S = 0.15
_MOST_REQUESTS = 8


class ReplyQueue:
    """Keeps each reason to speak until the floor is free, and then starts a response for it.

    There are three kinds:

    - The caller's finished turns. The turn policy reads their words, and then calls `answer`,
      `pick_up` or `decline`.
    - The client's requests. Each is refused at once or gets a response of its own, in order.
    - One pending reply, which the server starts by itself, as to typed text or a tool's result.

    The model sees the whole history, so one reply from it settles all the waiting turns and the
    pending reply together.
    """

    def __init__(self, context: SessionContext, model: DuplexSession, assistant: Assistant) -> None:
        self.side = SideResponses(context, model if isinstance(model, SideWriter) else None)
        self.closed = False
        """The call is ending: nothing starts but what is already queued."""
        self._context = context
        self._model = model
        self._assistant = assistant
        self._turns: list[str] = []
        self._requests: deque[Respond] = deque()
        self._cancelled: list[Respond] = []
        self._pending_reply: Respond | None = None
        self._unspoken_results: set[str] = set()
        """The ids of the tool calls whose results have come, and are yet to be spoken about."""
        self._reply_on_go_on = False
        """The caller said "wait" while a reply was queued, so "go on" must queue that reply again.
        """
        self._apology_due = False
        self._not_before = -math.inf
        self._filler_id = ""
        """The id of the latest holding phrase. A client's request may queue behind that response.
        """

    @property
    def waiting(self) -> bool:
        return bool(self._turns or self._requests or self._pending_reply or self._apology_due)

    @property
    def awaits_model(self) -> bool:
        """Whether one of the waiting replies is for the model to make."""
        requests = (self._pending_reply, *self._requests)
        return bool(self._turns) or any(each and each.say is None for each in requests)

    @property
    def may_reply(self) -> bool:
        return not (self._context.config.transcribe_only or self.closed)

    @property
    def _ready(self) -> bool:
        awaits_transcript = self._context.conversation.awaits_transcript
        return self._context.now() >= self._not_before and not awaits_transcript

    def unanswered(self) -> str | None:
        """The words of the waiting turns, once they are all transcribed."""
        if not (self._turns and self._ready):
            return None
        items = map(self._context.conversation.find, self._turns)
        return " ".join(item.text for item in items if item)

    def next_wake(self) -> float:
        delayed = self.waiting and self._not_before > self._context.now()
        return self._not_before if delayed else math.inf

    # Reasons to speak.

    def add_turn(self, item_id: str, delay_s: float = 0.0) -> None:
        if self.may_reply:
            self._turns.append(item_id)
            self._not_before = self._context.now() + delay_s

    def add_pending_reply(self, delay_s: float = 0.0, say: str | None = None) -> None:
        if self.may_reply:
            self._pending_reply = Respond(say=say)
            self._not_before = self._context.now() + delay_s

    def result_added(
        self, tool_call_id: str, wants_reply: bool, delay_s: float = CLIENT_FIRST_S
    ) -> None:
        """Queues one reply for tool calls that were made together, once each has its result."""
        if wants_reply:
            self._unspoken_results.add(tool_call_id)
        if self._results_complete():
            self.add_pending_reply(delay_s)

    def tool_call_added(self) -> None:
        """Withdraws the pending reply if a result that it was for now has a sibling to wait for.

        A quick tool can answer before the model has written the next tool call of the same reply.
        One reply should speak of both results.
        """
        if self._unspoken_results and not self._results_complete():
            self._pending_reply = None

    def _results_complete(self) -> bool:
        return not all(map(self._context.conversation.awaits_sibling, self._unspoken_results))

    def turn_was_lost(self, item_id: str) -> None:
        """Recognition failed, so an apology takes the place of the answer."""
        if item_id in self._turns and self._context.stages.apology:
            self._turns.remove(item_id)
            self._apology_due = True

    def request(self, request: Respond) -> None:
        """Starts the response, queues it, or raises Refused."""
        self._check(request)
        if self.side.suits(request):
            self.side.start(request)
            return
        if self.closed:
            raise Refused(Cause.INVALID, "the call is ending, and gives no more responses")
        response = self._assistant.open
        if response is None and not self._requests:
            self._start(request)
            return
        # A request during a response is normally refused as a second one. It is queued if a tool's
        # result has come since that response began, because that one cannot speak of it. It is also
        # queued behind a holding phrase, or behind other queued requests.
        unspoken_result = response is None or (
            self._context.conversation.result_count > response.results_known
        )
        behind_filler = response is not None and response.id == self._filler_id
        repeated = _answers_all(request) and any(map(_answers_all, self._requests))
        full = len(self._requests) >= _MOST_REQUESTS
        if repeated or full or not (unspoken_result or behind_filler):
            what = f"response {response.id}" if response else "an earlier response"
            raise Refused(Cause.ALREADY_RESPONDING, f"{what} is still in progress")
        self._requests.append(request)

    def fill(self, text: str) -> None:
        """Speaks a phrase that covers a wait, and that the model never sees."""
        if self.may_reply and self._context.config.reply.spoken:
            response = self._assistant.respond(Respond(say=text, in_history=False))
            response.playback.send_early()
            self._filler_id = response.id

    def close(self, goodbye: str | None) -> None:
        """Drops every reason to speak, except these last words."""
        if self.closed:
            return
        self.decline()
        self.cancel_queued()
        if goodbye and self.may_reply:
            self._requests.append(Respond(say=goodbye, interruptible=False))
        self.closed = True

    # The turn policy's verdicts on the waiting turns.

    def answer(self) -> None:
        if not self.may_reply or self._assistant.open:
            self.decline()
        else:
            self._start(self._requests.popleft() if self._requests else Respond())

    def pick_up(self) -> None:
        self.decline()
        if self.may_reply and not self._assistant.open:
            self._assistant.pick_up()
            if self._reply_on_go_on:
                self.add_pending_reply()

    def decline(self) -> None:
        self._turns.clear()

    def cancel_queued(self) -> None:
        """Drops all that waits. Each request still gets a response, cancelled as it starts."""
        due = (self._pending_reply, *self._requests)
        self._reply_on_go_on |= any(each and _answers_all(each) for each in due)
        self._pending_reply = None
        self._unspoken_results.clear()
        self._apology_due = False
        self._cancelled += self._requests
        self._requests.clear()

    # Starting.

    def start_due(self, caller_has_floor: bool) -> bool:
        """Starts a reply that had to wait for the floor. Returns whether there was one."""
        if self._assistant.open:
            return False
        while self._cancelled:
            self._report_cancelled(self._cancelled.pop(0))
        # A goodbye does not wait for the caller, who could otherwise keep the call open for ever.
        if (caller_has_floor or not self._ready) and not self.closed:
            return False
        if self._requests:
            self._start(self._requests.popleft())
        elif self._pending_reply:
            self._start(self._pending_reply)
        elif self._apology_due:
            self._apology_due = False
            self._assistant.apologize()
        else:
            return False
        return True

    def _start(self, request: Respond) -> None:
        if request is self._pending_reply:
            self._pending_reply = None
        if _answers_all(request):
            self._turns.clear()
            self._pending_reply = None
            self._unspoken_results.clear()
            self._reply_on_go_on = False
            self._apology_due = False
        if request.say is None and not self._context.stages.duplex.capabilities.reads_prompt:
            self._type_instructions(request)
        self._assistant.respond(request)

    def _report_cancelled(self, request: Respond) -> None:
        response_id = new_id("resp")
        spoken = (request.settings or self._context.config.reply).spoken
        self._context.emit(outputs.ResponseStarted(response_id, spoken, request.tag))
        self._context.emit(outputs.ResponseDone(response_id, "cancelled", Usage()))

    def _type_instructions(self, request: Respond) -> None:
        """A native model's prompt is fixed, so one reply's instructions reach it as typed text."""
        standing = self._context.config.reply.instructions
        wanted = request.settings.instructions if request.settings else standing
        if extra := wanted.removeprefix(standing).strip():
            self._model.add_text(extra)

    def _check(self, request: Respond) -> None:
        context = self._context
        if context.config.transcribe_only:
            raise Refused(Cause.INVALID, "a transcription session gives no responses")
        if request.context is None:
            return
        if request.say is None and not context.stages.duplex.capabilities.reads_prompt:
            raise Refused(Cause.INVALID, "this model keeps its own history, and takes no input")
        for entry in request.context:
            if isinstance(entry, str):
                context.conversation.get(entry)


def _answers_all(request: Respond) -> bool:
    """Whether the model writes this reply as part of the conversation."""
    return request.in_history and request.say is None
