"""One open response: releases a reply to the client and writes it into the history."""

from dataclasses import replace

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Respond
from antiphon.engine.session.history.conversation import Conversation
from antiphon.engine.session.history.items import Item, heard_text, new_id
from antiphon.engine.session.speaking.generation import Reply

_AUDIBLE_GAP_S = 0.005


class Response:
    def __init__(
        self,
        reply: Reply,
        order: Respond,
        conversation: Conversation,
        echo: EchoCanceller,
        emit: outputs.Emit,
    ) -> None:
        self.id = new_id("resp")
        self.item_id = f"item_{self.id}"
        self.reply, self.playback, self.order = reply, reply.playback, order
        self.done = False
        self.results_known = conversation.result_count
        self._conversation, self._echo, self._emit = conversation, echo, emit
        self._message: Item | None = None
        self._written = ""
        # Items that arrive before the first audio are news to this reply, so they go after it.
        self._after = conversation.last_id or "root"
        reply.released = True
        emit(outputs.ResponseStarted(self.id, reply.settings.spoken, order.tag))

    def advance(self, now: float, longest_s: float) -> None:
        """Sends what is due, and ends the response once that is everything."""
        reply = self.reply
        while release := self.playback.release(now):
            self._open_message()
            self._echo.played(release.audio, release.plays_at)
            self._emit(outputs.AudioDelta(release.audio, release.words, self.playback.held))
            if release.underrun_s > _AUDIBLE_GAP_S:
                self._emit(outputs.Measured("underrun", release.underrun_s))
        if not reply.settings.spoken and len(reply.text) > len(self._written):
            self._open_message()
            self._emit(outputs.TextDelta(reply.text[len(self._written) :]))
            self._written = reply.text
        reply.ask_for_more()
        if self.playback.drained and not self.playback.held:
            limited: outputs.Outcome = "too_long" if reply.usage.hit_limit else "completed"
            self.end("failed" if reply.failure else limited)
        elif self.playback.sent_s > longest_s:
            self.end("too_long")

    def end(self, outcome: outputs.Outcome, heard_s: float = float("inf")) -> None:
        self.reply.cancel()
        self.done = True
        if self._message:
            words = self.playback.sent_words
            self._finish_item(
                replace(
                    self._conversation.find(self.item_id) or self._message,
                    text=self._written or heard_text(words, heard_s),
                    status="completed" if outcome == "completed" else "incomplete",
                    words=words,
                    duration_s=self.playback.sent_s,
                )
            )
        if outcome == "completed":
            while self.reply.calls:
                call = self.reply.calls.pop(0)
                item = Item(new_id("item"), "call", call_id=call.call_id, name=call.name)
                self._start_item(replace(item, status="in_progress"))
                self._finish_item(replace(item, text=call.arguments))
        self._emit(outputs.ResponseDone(self.id, outcome, self.reply.usage, self.reply.failure))

    def _open_message(self) -> None:
        if self._message is None:
            spoken = self.reply.settings.spoken
            self._message = Item(self.item_id, "assistant", status="in_progress", spoken=spoken)
            self._start_item(self._message)

    def _start_item(self, item: Item) -> None:
        kept = self.order.in_history and not self._conversation.find(item.id)
        placed = self._after == "root" or self._conversation.find(self._after)
        previous_id = (
            self._conversation.add(item, self._after if placed else None) if kept else None
        )
        self._after = item.id
        self._emit(outputs.OutputStarted(item, previous_id, kept))

    def _finish_item(self, item: Item) -> None:
        self._conversation.update(item)
        kept = self._conversation.find(item.id) is not None
        self._emit(outputs.OutputDone(item, self._conversation.previous_id(item.id), kept))
