"""The assistant's side of the call: the one open response, and whatever is still playing."""

import math
from collections import deque
from dataclasses import replace
from functools import partial

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.compute import Due
from antiphon.engine.duplex.base import DuplexSession
from antiphon.engine.language.words import is_question
from antiphon.engine.llm.base import ToolCall
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Cause, Refused, Respond
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.history.items import Item, Playhead, message_id
from antiphon.engine.session.speaking import sources
from antiphon.engine.session.speaking.drafts import Drafts
from antiphon.engine.session.speaking.generation import Generation, Origin, Progress, ReplyParts
from antiphon.engine.session.speaking.remainder import Remainder
from antiphon.engine.session.speaking.response import Response
from antiphon.engine.turns.overlap import speech_since_question
from antiphon.engine.turns.signals import Floor, OnInterruption

_ECHO_WORDS = 30

_MOST_UNRECORDED = 16


class Assistant:
    """Starts, holds and stops replies, and cuts the history to what the caller heard of them.

    It does not decide when to speak: only the `ReplyQueue` calls the methods that start a reply.
    """

    def __init__(self, context: SessionContext, model: DuplexSession, echo: EchoCanceller) -> None:
        self.drafts = Drafts(context, model)
        self.attached = True
        """Whether a client is there to hear."""
        self.replies_cut = 0
        self._context = context
        self._model = model
        self._echo = echo
        own_audio = context.stages.duplex.capabilities.own_audio
        self._model_origin = Origin.NATIVE_MODEL if own_audio else Origin.LLM
        self._playing: list[Response] = []
        """Oldest first. All but the last are done, with audio still in the client's buffer."""
        self._held_for_caller = False
        self._remainder: Remainder | None = None
        self._since_question_s = math.inf
        """The value of `Floor.since_question_s` when the last reply stopped playing."""
        self._latest_id = ""
        self._answers_speech = False
        """The latest reply is the model's answer to a spoken turn, and has called no tool."""
        self._unrecorded: deque[str] = deque(maxlen=_MOST_UNRECORDED)
        """The item ids of recent speech that is not in the history, such as a holding phrase."""

    @property
    def open(self) -> Response | None:
        return self._playing[-1] if self._playing and not self._playing[-1].done else None

    @property
    def replying(self) -> bool:
        return bool(self._playing)

    @property
    def would_yield(self) -> bool:
        """A reply is open or playing, and the caller may interrupt it."""
        return self.replying and self._on_interruption(self._playing[-1]) is OnInterruption.YIELD

    def playhead(self, ago_s: float = 0.0) -> Playhead | None:
        """How much of the reply now playing the caller had heard `ago_s` seconds ago."""
        for response in reversed(self._playing):
            if response.request.in_history and response.generation.settings.spoken:
                played_s = response.playback.played_s(self._context.now())
                return Playhead(response.item_id, played_s - ago_s)
        return None

    def floor(self) -> Floor:
        draft = self.drafts.current
        generation = self.open.generation if self.open else None
        model_at_work = (
            generation is not None
            and generation.origin is self._model_origin
            and generation.progress is not Progress.FINISHED
        )
        floor = Floor(
            writing=draft is not None or model_at_work,
            draft_ready=draft is not None and draft.ready_at is not None,
            can_pick_up=self._remainder is not None,
            since_question_s=self._since_question_s,
        )
        if not self._playing:
            return floor
        now = self._context.now()
        response = self._playing[-1]
        playback = response.playback
        asks = playback.complete and is_question(response.generation.text)
        echoing = playback.sent_words[-_ECHO_WORDS:] if self._echo.suspected else ()
        return replace(
            floor,
            replying=True,
            not_yet_heard=not response.done and not playback.sent_words,
            on_interruption=self._on_interruption(response),
            question_ends_in_s=playback.remaining_s(now) if asks else math.inf,
            may_echo="".join(word.text for word in echoing),
            since_question_s=speech_since_question(playback.words, playback.played_s(now)),
            answered_for_s=max(0.0, now - response.began_at) if self._answers_speech else math.inf,
        )

    def _on_interruption(self, response: Response) -> OnInterruption:
        detection = self._context.config.turn_detection
        if not response.request.interruptible:
            return OnInterruption.DEFER
        if detection and not detection.interrupt_response:
            return OnInterruption.SPEAK_ON
        return OnInterruption.YIELD

    # Starting.

    def draft(self, turn: Item) -> None:
        """Starts on the reply that would be due if the caller's turn ended as it stands."""
        self.drafts.start(self._context.conversation.messages(turn), self._model_origin)

    def respond(self, request: Respond) -> Response:
        context = self._context
        settings = request.settings or context.config.reply
        if (text := request.say) is not None:
            given = Generation(
                context, lambda _: sources.given([text]), settings, Origin.GIVEN_TEXT
            )
            return self._open(given, request)
        if draft := self.drafts.take(sources.prompt_for(request, context.conversation), settings):
            return self._open(draft, request, was_draft=True)
        source = partial(sources.answer, self._model.reply, request, settings, context)
        return self._open(Generation(context, source, settings, self._model_origin), request)

    def pick_up(self) -> None:
        """Goes on with the reply that was interrupted."""
        if (rest := self._remainder) is None:
            return
        context = self._context
        settings = context.config.reply
        request = settings.request(context.conversation.messages(), rest.text, context.language)

        def source(due: Due) -> ReplyParts:
            more = None if rest.written else self._model.reply(request, due)
            return sources.given([rest.text, *rest.tool_calls], more)

        origin = Origin.GIVEN_TEXT if rest.written else self._model_origin
        self._open(Generation(context, source, settings, origin), Respond())

    def apologize(self) -> None:
        context = self._context
        chunks = context.stages.apology
        text = "".join(word.text for chunk in chunks for word in chunk.words)
        generation = Generation(
            context,
            lambda _: sources.given([text, *chunks]),
            context.config.reply,
            Origin.READY_MADE,
        )
        generation.playback.send_early()
        self._open(generation, Respond(say=text, in_history=False))

    def _open(self, generation: Generation, request: Respond, was_draft: bool = False) -> Response:
        self.drafts.withdraw()
        if request.in_history:
            self._remainder = None
            self._since_question_s = math.inf
        if self._playing:
            generation.playback.follow(self._playing[-1].playback)
        self._answers_speech = (
            generation.origin is Origin.LLM
            and request.in_history
            and self._context.conversation.ends_with_spoken_turn
        )
        response = Response(self._context, generation, request, self._echo, was_draft)
        self._playing.append(response)
        self._latest_id = response.id
        if generation.settings.spoken and not request.in_history:
            self._unrecorded.append(response.item_id)
        self._apply_hold()
        return response

    # Playing.

    def advance(self) -> list[ToolCall]:
        """Sends what is due. Returns the tool calls that have just entered the history."""
        tool_calls = []
        self.drafts.advance()
        if response := self.open:
            tool_calls = response.advance()
            if response.done:
                self._after_end(response)
            if not response.request.in_history:
                tool_calls = []
            self._answers_speech = self._answers_speech and not tool_calls
        now = self._context.now()
        for played in [each for each in self._playing if each.done and each.playback.cursor <= now]:
            self._playing.remove(played)
            self._note_question(played, played.playback.sent_s)
        self._held_for_caller = self._held_for_caller and self.replying
        return tool_calls

    def next_wake(self) -> float:
        times = (r.playback.cursor if r.done else r.playback.next_release() for r in self._playing)
        return min(times, default=math.inf)

    def silent_at(self) -> float:
        """When the client will have played all that was sent."""
        return max([self._context.now(), *(each.playback.cursor for each in self._playing)])

    def hold(self, held: bool, reason: str) -> None:
        self._held_for_caller = held
        self._apply_hold()
        self._report_overlap("hold" if held else "resume", reason)

    def set_attached(self, attached: bool) -> None:
        self.attached = attached
        self._apply_hold()

    def _apply_hold(self) -> None:
        if response := self.open:
            if self._held_for_caller or not self.attached:
                response.playback.hold()
            else:
                response.playback.resume()

    def _after_end(self, response: Response) -> None:
        if response.generation.progress is not Progress.FINISHED:
            self._model.interrupt()
        item = self._context.conversation.find(response.item_id)
        if item and item.spoken and self._context.config.keep_only_acknowledged:
            self._context.conversation.cut(item.id, item.acknowledged_s)

    def _note_question(self, response: Response, heard_s: float) -> None:
        if response.request.in_history and heard_s > 0:
            self._since_question_s = speech_since_question(response.playback.words, heard_s)

    def _report_overlap(self, action: outputs.OverlapAction, reason: str) -> None:
        if self._playing:
            self._context.emit(outputs.OverlapDecided(self._playing[-1].id, action, reason))

    # Stopping.

    def take_back(self) -> None:
        if self._playing:
            self._playing[-1].taken_back = True

    def give_way(self, reason: str) -> None:
        self._report_overlap("yield", reason)
        self.stop("interrupted")

    def stop(self, outcome: outputs.Outcome, report_cleared: bool = True) -> None:
        """Ends whatever is open or playing, and cuts the history to what was heard."""
        stopped = self._playing
        self._playing = []
        self._held_for_caller = False
        for response in stopped:
            played_s = response.playback.played_s(self._context.now())
            heard_s = 0.0 if response.taken_back else played_s
            if not response.done:
                response.end(outcome, heard_s)
            elif report_cleared:
                self._context.emit(outputs.OutputCleared(response.id))
            self._cut_history(response, heard_s)
        if stopped:
            self.replies_cut += 1
            self._model.interrupt()

    def clear(self, response_id: str | None, confirm: bool) -> None:
        if response_id in (None, *(each.id for each in self._playing)):
            self.stop("cancelled", report_cleared=not confirm)
        if confirm:
            self._context.emit(outputs.OutputCleared(response_id or self._latest_id, asked=True))

    def _cut_history(self, response: Response, heard_s: float) -> None:
        context = self._context
        generation = response.generation
        self._note_question(response, heard_s)
        item = context.conversation.find(response.item_id)
        if item and item.spoken:
            if response.taken_back:
                # Clients go on to truncate and retrieve the item, so it stays, with no words.
                context.conversation.update(replace(item, words=()))
            kept_s = item.acknowledged_s if context.config.keep_only_acknowledged else heard_s
            item = context.conversation.cut(item.id, kept_s)
            unheard = generation.text[len(item.text) :]
            context.emit(outputs.ItemTruncated(item, kept_s, asked=False, unheard=unheard))
        resumable = response.request.in_history and generation.settings.spoken
        if resumable and context.stages.duplex.capabilities.rewind:
            self._remainder = Remainder.of(generation, heard_s)

    # What the client says it has played.

    def truncate(self, item_id: str, heard_s: float) -> None:
        item = self._speech(item_id, "truncated")
        # A client that cuts a reply has stopped playing it.
        if self._playing and self._playing[-1].item_id == item_id:
            self.stop("cancelled")
        if item_id not in self._unrecorded:
            item = self._context.conversation.cut(item_id, heard_s)
            heard_s = min(heard_s, item.duration_s)
        self._context.emit(outputs.ItemTruncated(item, heard_s, asked=True))

    def acknowledge(self, item_id: str | None, played_s: float) -> None:
        conversation = self._context.conversation
        if item_id is None and message_id(self._latest_id) in self._unrecorded:
            item_id = message_id(self._latest_id)
        item = self._speech(item_id or conversation.latest_speech().id, "acknowledged")
        for response in self._playing:
            if response.item_id == item.id:
                response.playback.acknowledge(played_s, self._context.now())
        if item.id not in self._unrecorded:
            item = conversation.acknowledge(item.id, played_s)
            played_s = item.acknowledged_s
        self._context.emit(outputs.Acknowledged(item, played_s))

    def _speech(self, item_id: str, verb: str) -> Item:
        # Clients also acknowledge and truncate speech that is not in the history, such as a holding
        # phrase. Some end the call at any error, so they get a stand-in item.
        if item_id in self._unrecorded:
            return Item(item_id, "assistant", status="in_progress", spoken=True)
        item = self._context.conversation.get(item_id)
        if item.kind != "assistant" or not item.spoken:
            raise Refused(Cause.INVALID, f"only the assistant's speech can be {verb}")
        return item
