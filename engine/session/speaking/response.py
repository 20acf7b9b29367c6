"""One response: sends a reply to the client as it becomes due, and writes it into the history."""

import math
from dataclasses import replace

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.llm.base import ToolCall
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Respond
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.history.items import Item, Status, heard_text, message_id, new_id
from antiphon.engine.session.speaking.generation import Generation

_AUDIBLE_GAP_S = 0.005


class Response:
    """A reply as the client sees it: an id, a start, its audio, text and tool calls, and an end."""

    def __init__(
        self,
        context: SessionContext,
        generation: Generation,
        request: Respond,
        echo: EchoCanceller | None = None,
        was_draft: bool = False,
    ) -> None:
        self.id = new_id("resp")
        self.item_id = message_id(self.id)
        self.generation = generation
        self.playback = generation.playback
        self.request = request
        self.was_draft = was_draft
        self.done = False
        """The client has been told of the end. It may still have audio to play."""
        self.results_known = context.conversation.result_count
        """How many tool results the history had when this reply began."""
        self.began_at = math.inf
        """When the client began to play it."""
        self.taken_back = False
        """The caller had not finished their turn, so this reply counts as never heard."""
        self._context = context
        self._echo = echo
        self._message: Item | None = None
        self._text_sent = ""
        # The reply's place in the history is fixed now. An item that arrives before its first audio
        # was not in its prompt, and so must come after it.
        self._after = context.conversation.last_id or "root"
        generation.publish()
        context.emit(outputs.ResponseStarted(self.id, generation.settings.spoken, request.tag))

    def advance(self) -> list[ToolCall]:
        """Sends what is due, and ends once that is everything. Returns the tool calls it sent."""
        generation = self.generation
        # While the reply is held the caller may be saying "no, wait", so a tool must not start.
        tool_calls = [] if self.playback.held else generation.take_tool_calls()
        if tool_calls:
            self.playback.send_early()
        self._send_form()
        self._send_audio()
        self._send_text()
        self._send_tool_calls(tool_calls)
        generation.ask_for_more()
        if self.playback.drained and not self.playback.held:
            limited: outputs.Outcome = "too_long" if generation.usage.hit_limit else "completed"
            self.end("failed" if generation.failure else limited)
        elif self.playback.sent_s > self._context.stages.settings.max_reply_s:
            self.end("too_long")
        return tool_calls

    def end(self, outcome: outputs.Outcome, heard_s: float = math.inf) -> None:
        generation = self.generation
        generation.cancel()
        self.done = True
        self._finish_message("completed" if outcome == "completed" else "incomplete", heard_s)
        done = outputs.ResponseDone(self.id, outcome, generation.usage, generation.failure)
        self._context.emit(done)

    def _send_form(self) -> None:
        if form := self.generation.form:
            self.generation.form = None
            self._context.emit(outputs.FormUpdated(form, self.id))

    def _send_audio(self) -> None:
        emit = self._context.emit
        while release := self.playback.release(self._context.now()):
            self._open_message()
            self.began_at = min(self.began_at, release.plays_at)
            if self._echo:
                self._echo.played(release.audio, release.plays_at)
            emit(outputs.AudioDelta(release.audio, release.words, self.playback.held, self.id))
            if release.underrun_s > _AUDIBLE_GAP_S:
                emit(outputs.Measured("underrun", release.underrun_s))

    def _send_text(self) -> None:
        news = self.generation.text[len(self._text_sent) :]
        if news and not self.generation.settings.spoken:
            self._open_message()
            self._context.emit(outputs.TextDelta(news, self.id))
            self._text_sent += news

    def _send_tool_calls(self, tool_calls: list[ToolCall]) -> None:
        if tool_calls and self.generation.text.strip():
            # The words were written first, so their item comes first even if they are unvoiced.
            self._open_message()
        for tool_call in tool_calls:
            item = Item(new_id("item"), "call", call_id=tool_call.call_id, name=tool_call.name)
            self._start_item(replace(item, status="in_progress"))
            self._finish_item(replace(item, text=tool_call.arguments))

    def _open_message(self) -> None:
        if self._message is None:
            spoken = self.generation.settings.spoken
            self._message = Item(self.item_id, "assistant", status="in_progress", spoken=spoken)
            self._start_item(self._message)

    def _finish_message(self, status: Status, heard_s: float) -> None:
        if self._message:
            words = self.playback.sent_words
            self._finish_item(
                replace(
                    self._context.conversation.find(self.item_id) or self._message,
                    text=self._text_sent or heard_text(words, heard_s),
                    status=status,
                    words=words,
                    duration_s=self.playback.sent_s,
                )
            )

    def _start_item(self, item: Item) -> None:
        conversation = self._context.conversation
        previous_id = None
        if self.request.in_history:
            # The client may have deleted the item that this one was to follow.
            placed = self._after == "root" or conversation.find(self._after)
            previous_id = conversation.add(item, self._after if placed else None)
        self._after = item.id
        started = outputs.OutputStarted(item, previous_id, self.request.in_history, self.id)
        self._context.emit(started)

    def _finish_item(self, item: Item) -> None:
        conversation = self._context.conversation
        conversation.update(item)
        kept = conversation.find(item.id) is not None
        previous_id = conversation.previous_id(item.id)
        self._context.emit(outputs.OutputDone(item, previous_id, kept, self.id))
