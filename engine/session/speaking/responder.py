"""The assistant's side of a session: drafts, the one open response, and what is still playing."""

import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.compute import Due
from antiphon.engine.config import ReplySettings, SessionConfig
from antiphon.engine.duplex.base import DuplexSession, Floor, OnInterruption, ReplyPart
from antiphon.engine.jobs import Jobs
from antiphon.engine.llm.base import Message
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Cause, Refused, Respond
from antiphon.engine.session.history.conversation import Conversation, as_messages
from antiphon.engine.session.speaking.generation import Reply, Source
from antiphon.engine.session.speaking.remainder import Remainder, verbatim
from antiphon.engine.session.speaking.response import Response
from antiphon.engine.stages import Stages

_ECHO_WORDS = 30


class Responder:
    def __init__(
        self,
        stages: Stages,
        model: DuplexSession,
        conversation: Conversation,
        echo: EchoCanceller,
        jobs: Jobs,
        config: SessionConfig,
        emit: outputs.Emit,
    ) -> None:
        self.config = config
        self.epoch = 0
        """Counts the replies that were cut short."""
        self._stages, self._model, self._conversation = stages, model, conversation
        self._echo, self._jobs, self._clock, self._emit = echo, jobs, jobs.clock, emit
        self._draft: tuple[Reply, tuple[Message, ...]] | None = None
        self._sounding: list[Response] = []
        """Oldest first. All but the last are done, with audio still in the client's buffer."""
        self._remainder: Remainder | None = None
        self.held = False
        self.attached = True
        self._latest_id = ""

    @property
    def open(self) -> Response | None:
        return self._sounding[-1] if self._sounding and not self._sounding[-1].done else None

    @property
    def replying(self) -> bool:
        return bool(self._sounding)

    def floor(self, answer_due: bool, unanswered: str | None) -> Floor:
        draft = self._draft[0] if self._draft else None
        writing = bool(self.open and self.open.order.say is None and not self.open.reply.finished)
        floor = Floor(
            writing=draft is not None or writing,
            answer_due=answer_due,
            draft_ready=draft is not None and draft.ready_at is not None,
            unanswered=unanswered,
            can_pick_up=self._remainder is not None,
        )
        if not self._sounding:
            return floor
        response, detection = self._sounding[-1], self.config.turn_detection
        on_interruption = OnInterruption.YIELD
        if not response.order.interruptible:
            on_interruption = OnInterruption.DEFER
        elif detection and not detection.interrupt_response:
            on_interruption = OnInterruption.SPEAK_ON
        playback = response.playback
        asks = playback.complete and response.reply.text.rstrip().endswith("?")
        echoing = playback.sent_words[-_ECHO_WORDS:] if self._echo.suspected else ()
        return replace(
            floor,
            replying=True,
            on_interruption=on_interruption,
            question_ends_in_s=playback.remaining_s(self._clock.now()) if asks else math.inf,
            may_echo="".join(word.text for word in echoing),
        )

    def draft(self, messages: tuple[Message, ...]) -> None:
        self.withdraw()
        source = partial(self._model.reply, self.config.reply.request(messages))
        self._draft = self._start(source, self.config.reply), messages

    def withdraw(self) -> None:
        if self._draft:
            self._draft[0].cancel()
            self._draft = None

    def respond(self, order: Respond) -> Response:
        settings = order.settings or self.config.reply
        if order.say is not None:
            reply = self._start(lambda _: verbatim(order.say or ""), settings, voiced=True)
            reply.written = True
        elif self._draft and self._draft_fits(order, settings):
            reply, self._draft = self._draft[0], None
            reply.was_draft = True
        else:
            reply = self._start(partial(self._answer, order, settings), settings)
        return self._open(reply, order)

    async def _answer(
        self, order: Respond, settings: ReplySettings, due: Due
    ) -> AsyncGenerator[ReplyPart]:
        # A client may ask for the response before the turn that it has committed is transcribed.
        await self._conversation.transcripts_in.wait()
        request = settings.request(self._messages(order))
        async with aclosing(self._model.reply(request, due)) as parts:
            async for part in parts:
                yield part

    def pick_up(self) -> Response:
        assert self._remainder
        rest = self._remainder
        request = self.config.reply.request(self._conversation.messages(), opening=rest.text)

        def source(due: Due) -> AsyncGenerator[ReplyPart]:
            return verbatim(rest.text, None if rest.written else self._model.reply(request, due))

        reply = self._start(source, self.config.reply)
        reply.written, reply.calls = rest.written, list(rest.calls)
        return self._open(reply, Respond())

    def hold(self, held: bool, reason: str) -> None:
        self.held = held
        self._apply_hold()
        if self._sounding:
            response_id = self._sounding[-1].id
            self._emit(outputs.OverlapDecided(response_id, "hold" if held else "resume", reason))

    def set_attached(self, attached: bool) -> None:
        self.attached = attached
        self._apply_hold()

    def announce_yield(self, reason: str) -> None:
        if self._sounding:
            self._emit(outputs.OverlapDecided(self._sounding[-1].id, "yield", reason))

    def stop(self, outcome: outputs.Outcome, report_tail: bool = True) -> None:
        """Ends whatever is open or playing, and cuts the history to what was heard."""
        sounding, self._sounding, self.held = self._sounding, [], False
        for response in sounding:
            heard_s = response.playback.played_s(self._clock.now())
            if not response.done:
                response.end(outcome, heard_s)
            elif report_tail:
                self._emit(outputs.OutputCleared(response.id))
            item = self._conversation.find(response.item_id)
            if item and item.spoken:
                kept_s = item.acknowledged_s if self.config.keep_only_acknowledged else heard_s
                item = self._conversation.cut(item.id, kept_s)
                unheard = response.reply.text[len(item.text) :]
                self._emit(outputs.ItemTruncated(item, kept_s, asked=False, unheard=unheard))
                if self._stages.duplex.capabilities.rewind:
                    self._remainder = Remainder.of(response.reply, heard_s)
        if sounding:
            self.epoch += 1
            self._model.interrupt()

    def clear(self, response_id: str | None, confirm: bool) -> None:
        if response_id in (None, *(each.id for each in self._sounding)):
            self.stop("cancelled", report_tail=not confirm)
        if confirm:
            self._emit(outputs.OutputCleared(response_id or self._latest_id, asked=True))

    def silent_at(self) -> float:
        """When the client will have played all that was sent."""
        return max([self._clock.now(), *(each.playback.cursor for each in self._sounding)])

    def check_open(self, response_id: str | None) -> None:
        if not self.open or response_id not in (None, self.open.id):
            raise Refused(Cause.NOTHING_TO_CANCEL, "Cancellation failed: no active response found")

    def truncate(self, item_id: str, heard_s: float) -> None:
        item = self._conversation.get(item_id)
        if item.kind != "assistant" or not item.spoken:
            raise Refused(Cause.INVALID, "only the assistant's speech can be truncated")
        # A client that cuts a reply has stopped playing it.
        if self._sounding and self._sounding[-1].item_id == item_id:
            self.stop("cancelled")
        item = self._conversation.cut(item_id, heard_s)
        self._emit(outputs.ItemTruncated(item, min(heard_s, item.duration_s), asked=True))

    def acknowledge(self, item_id: str | None, played_s: float) -> None:
        item = self._conversation.get(item_id) if item_id else self._conversation.latest_speech()
        if item.kind != "assistant" or not item.spoken:
            raise Refused(Cause.INVALID, "only the assistant's speech can be acknowledged")
        for response in self._sounding:
            if response.item_id == item.id:
                response.playback.acknowledge(played_s, self._clock.now())
        item = self._conversation.acknowledge(item.id, played_s)
        self._emit(outputs.Acknowledged(item, item.acknowledged_s))

    def advance(self) -> None:
        now = self._clock.now()
        if self._draft:
            self._draft[0].ask_for_more()
        if response := self.open:
            response.advance(now, self._stages.limits.longest_reply_s)
            if response.done and not response.reply.finished:
                self._model.interrupt()
            item = self._conversation.find(response.item_id) if response.done else None
            if item and item.spoken and self.config.keep_only_acknowledged:
                self._conversation.cut(item.id, item.acknowledged_s)
        self._sounding = [r for r in self._sounding if not r.done or r.playback.cursor > now]
        self.held = self.held and self.replying

    def next_wake(self) -> float:
        times = (r.playback.cursor if r.done else r.playback.next_release() for r in self._sounding)
        return min(times, default=math.inf)

    def _draft_fits(self, order: Respond, settings: ReplySettings) -> bool:
        assert self._draft
        reply, messages = self._draft
        return reply.settings == settings and messages == self._messages(order)

    def _messages(self, order: Respond) -> tuple[Message, ...]:
        if order.context is None:
            return self._conversation.messages()
        found = (self._conversation.find(e) if isinstance(e, str) else e for e in order.context)
        return as_messages([item for item in found if item])

    def _start(self, source: Source, settings: ReplySettings, voiced: bool = False) -> Reply:
        own_audio = self._stages.duplex.capabilities.own_audio and not voiced
        speech = None if own_audio else self._stages.speaker
        return Reply(source, settings, speech, self._jobs, self.config.lead_s)

    def _open(self, reply: Reply, order: Respond) -> Response:
        self.withdraw()
        if order.in_history:
            self._remainder = None
        if self._sounding:
            reply.playback.cursor = self._sounding[-1].playback.cursor
        response = Response(reply, order, self._conversation, self._echo, self._emit)
        self._sounding.append(response)
        self._latest_id = response.id
        self._apply_hold()
        return response

    def _apply_hold(self) -> None:
        if response := self.open:
            if self.held or not self.attached:
                response.playback.hold()
            else:
                response.playback.resume()
