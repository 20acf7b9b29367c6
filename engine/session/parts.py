"""The parts of one session, wired to each other."""

from functools import partial

from anyio.abc import TaskGroup

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.pcm import Samples
from antiphon.engine.clock import Clock
from antiphon.engine.config import SessionConfig
from antiphon.engine.jobs import Failure, Jobs
from antiphon.engine.language.words import before_the_question, is_question
from antiphon.engine.session import outputs
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.continuation import SilenceChain
from antiphon.engine.session.hearing import caller_items
from antiphon.engine.session.hearing.front_end import FrontEnd
from antiphon.engine.session.hearing.input_buffer import InputBuffer
from antiphon.engine.session.hearing.keypad import Keypad
from antiphon.engine.session.hearing.listener import Listener
from antiphon.engine.session.hearing.utterance import Utterance
from antiphon.engine.session.history.conversation import Conversation
from antiphon.engine.session.history.items import heard_text
from antiphon.engine.session.idle_timer import IdleTimer
from antiphon.engine.session.speaking.assistant import Assistant
from antiphon.engine.session.speaking.queue import ReplyQueue
from antiphon.engine.session.speaking.timing import TurnTimer
from antiphon.engine.session.speaking.tool_waits import ToolWaits
from antiphon.engine.stages import Stages

_TIME_TO_ANSWER_S = 3.0


class SessionParts:
    """Builds the parts of a session. Only the session's task calls them, through the runner."""

    def __init__(
        self,
        stages: Stages,
        config: SessionConfig,
        emit: outputs.Emit,
        clock: Clock,
        tasks: TaskGroup,
    ) -> None:
        self.share = stages.load.join()
        report = partial(_report, stages, emit)
        self.jobs = Jobs(tasks, clock, stages.settings.stage_timeout_s, report, self.share)
        self.model = stages.duplex.open(self.jobs, config)
        self.context = SessionContext(stages, config, Conversation(self.model), self.jobs, emit)
        self.emit = emit
        self.echo = EchoCanceller(config.echo_cancellation)
        self.front_end = FrontEnd(stages.vad, self.echo)
        self.front_end.reduce_noise = config.noise_reduction
        self.listener = Listener(self.context)
        self.keypad = Keypad(self.context)
        self.input = InputBuffer()
        self.assistant = Assistant(self.context, self.model, self.echo)
        self.queue = ReplyQueue(self.context, self.model, self.assistant)
        self.tools = ToolWaits(self.context, self.queue)
        self.idle = IdleTimer(self.context)
        self.timer = TurnTimer()
        self.chain = SilenceChain(stages.duplex.capabilities.period_s)

    def caller_has_floor(self) -> bool:
        speaks = bool(self.listener.utterance and self.context.config.turn_detection)
        return speaks or self.keypad.in_use

    def note_overlap(self) -> None:
        """Notes how much of a reply the caller had heard when they began to speak over it."""
        if utterance := self.listener.utterance:
            playhead = self.assistant.playhead(self.context.now() - utterance.began_at)
            if playhead and not (utterance.over and utterance.over.item_id == playhead.item_id):
                utterance.over = playhead

    def end_turn(self, answer: bool, tail: Samples | None = None, delay_s: float = 0) -> str:
        utterance = self.listener.close(tail)
        self.timer.turn_ended(utterance)
        caller_items.commit_turn(self.context, utterance)
        if answer and self._spoke_before_the_question(utterance):
            # The caller has only now heard the question, and is likely to answer it.
            delay_s = max(delay_s, _TIME_TO_ANSWER_S)
        if answer:
            self.queue.add_turn(utterance.item_id, delay_s)
        return utterance.item_id

    def _spoke_before_the_question(self, utterance: Utterance) -> bool:
        """Whether a protected reply went on, after the caller had finished, to ask something."""
        over = utterance.over
        reply = self.context.conversation.find(over.item_id) if over else None
        if not (over and reply and is_question(reply.text)) or utterance.interrupted_reply:
            return False
        heard = heard_text(reply.words, over.played_s + utterance.end_s - utterance.start_s)
        return before_the_question(reply.text, reply.text[len(heard) :])


def _report(stages: Stages, emit: outputs.Emit, failure: Failure) -> None:
    stages.health.failed("llm" if failure.stage == "prefill" else failure.stage)
    emit(failure)
