"""Text that a client wants about the call, such as a summary, written beside the conversation."""

from functools import partial

from antiphon.engine.duplex.base import SideWriter
from antiphon.engine.session.commands import Cause, Refused, Respond
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.speaking import sources
from antiphon.engine.session.speaking.generation import Generation, Origin
from antiphon.engine.session.speaking.response import Response

# Each has a KV cache of its own.
_MOST_AT_ONCE = 3


class SideResponses:
    """Runs responses that are neither spoken nor kept in the history, and never have the floor."""

    def __init__(self, context: SessionContext, writer: SideWriter | None) -> None:
        self.open: list[Response] = []
        self._context = context
        self._writer = writer

    def suits(self, request: Respond) -> bool:
        settings = request.settings or self._context.config.reply
        can_write = self._writer is not None and request.say is None
        return can_write and not (request.in_history or settings.spoken)

    def start(self, request: Respond) -> None:
        assert self._writer
        if len(self.open) >= _MOST_AT_ONCE:
            message = f"{_MOST_AT_ONCE} responses outside the conversation are still in progress"
            raise Refused(Cause.ALREADY_RESPONDING, message)
        context = self._context
        settings = request.settings or context.config.reply
        write = self._writer.side_reply
        source = partial(sources.answer, write, request, settings, context)
        generation = Generation(context, source, settings, Origin.SIDE)
        self.open.append(Response(context, generation, request))

    def cancel(self, response_id: str | None) -> None:
        """Without an id, cancels the newest."""
        matching = [each for each in self.open if response_id in (None, each.id)]
        if not matching:
            raise Refused(Cause.NOTHING_TO_CANCEL, "Cancellation failed: no active response found")
        self.open.remove(matching[-1])
        matching[-1].end("cancelled")

    def advance(self) -> None:
        for response in self.open:
            response.advance()
        self.open = [response for response in self.open if not response.done]
