"""The default duplex model: a cascade of ASR and a chat LLM behind a native-duplex interface."""

import math
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from functools import partial

import anyio

from antiphon.engine.compute import Compute, Due
from antiphon.engine.compute.priority import caller_waits, when_idle
from antiphon.engine.config import SessionConfig
from antiphon.engine.duplex.base import Capabilities, Floor, Heard, ReplyPart, Step, Unit
from antiphon.engine.duplex.judging import BuiltInEndOfTurn, Judges, ask_for_overlap, ask_for_wait
from antiphon.engine.jobs import Job, Jobs
from antiphon.engine.llm.base import ChatModel, ChatRequest, Message, PromptLimit, with_user_turn
from antiphon.engine.turns.habits import Habits
from antiphon.engine.turns.judges import Overlap, OverlapJudge, Situation
from antiphon.engine.turns.table import State
from antiphon.engine.turns.taker import TurnTaker
from antiphon.engine.turns.tuning import TUNING

_SETTLING_S = 0.1
"""Changes to the prompt that come closer together than this are prefilled once, after the last."""


@dataclass(frozen=True)
class Cascade:
    llm: ChatModel
    compute: Compute
    judges: Judges = field(default_factory=Judges)

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(period_s=0.2, tools=self.llm.supports_tools, confirms=True)

    def check_fits(self, request: ChatRequest) -> None:
        """Makes the cascade a `PromptLimit`, which is as strict as its chat model."""
        if isinstance(self.llm, PromptLimit):
            self.llm.check_fits(request)

    def open(self, jobs: Jobs, config: SessionConfig) -> "CascadeSession":
        return CascadeSession(self, jobs, config)


class CascadeSession:
    """Runs one call's turn table. Between replies, it has the chat prefill or weigh a pause."""

    buffered_s = 0.0
    backlog_s = 0.0

    def __init__(self, model: Cascade, jobs: Jobs, config: SessionConfig) -> None:
        self.guess = ""
        self._model = model
        self._jobs = jobs
        self._chat = model.llm.open()
        self._taker = TurnTaker(config, answers=True)
        self._habits = Habits()
        self._history: Callable[[], tuple[Message, ...]] = tuple
        # The KV cache serves one job at a time: a prefill, the weighing of a pause, or a reply.
        self._job: Job | None = None
        self._prefilled: str | None = ""
        """The caller's words that the cache holds after the history. None if it is out of date."""
        self._prefill_asked_at = -math.inf
        self._weighed: tuple[str, float] | None = None
        """The pause that is being weighed, known by the transcript and how much it covers."""
        self._wait_s: float | None = None
        # These are in use only with a user's overlap judge.
        self._overlap_job: Job | None = None
        self._overlap_reading: tuple[str, float, bool] | None = None
        self._verdict: Overlap | None = None

    @property
    def wants_silence(self) -> bool:
        return self._taker.awaits_audio

    def configure(self, config: SessionConfig) -> None:
        self._taker.config = config
        self._prefilled = None

    def remember(self, history: tuple[Message, ...]) -> None:
        self.remember_lazily(lambda: history)

    def remember_lazily(self, history: Callable[[], tuple[Message, ...]]) -> None:
        self._history = history
        self._prefilled = None

    def add_text(self, text: str) -> None:
        """It comes with the history."""

    def interrupt(self) -> None:
        """Nothing to undo: the next prompt holds what was heard, and the cache follows it."""

    def step(self, unit: Unit) -> Step | None:
        heard = unit.heard
        pause = None
        if heard and heard.settled and heard.text and self._taker.has_turn:
            pause = (heard.text, heard.read_s)
        if pause != self._weighed:
            self._weighed = pause
            self._wait_s = None
            self._cancel_job()
            if heard and pause:
                self._weigh_pause(heard, unit)
        if judge := self._model.judges.overlap:
            self._judge_overlap(judge, unit)
        turn = heard if self._taker.has_turn else None
        step = self._taker.step(unit, self._wait_s, self._verdict)
        self._habits.watch(turn, step)
        if step is None and pause is None and not len(unit.audio):
            self._prefill(unit)
        return step

    def reply(self, request: ChatRequest, due: Due) -> AsyncGenerator[ReplyPart]:
        return self._chat.generate(request, due)

    def side_reply(self, request: ChatRequest, due: Due) -> AsyncGenerator[ReplyPart]:
        return self._model.llm.open().generate(request, due)

    def _situation(self, heard: Heard, floor: Floor) -> Situation:
        due = caller_waits(self._jobs.clock.now)
        audio = heard.recent_audio()
        return Situation(
            audio, heard.text, heard.settled, heard.language, floor, self._history(), due
        )

    def _weigh_pause(self, heard: Heard, unit: Unit) -> None:
        config = self._taker.config
        if not (config.turn_detection and config.turn_detection.semantic):
            return
        judges = self._model.judges
        vocabulary = self._taker.vocabulary(unit)
        built_in = BuiltInEndOfTurn(
            self._chat,
            config.reply,
            vocabulary,
            self._model.compute,
            judges.smart_turn,
            self._habits.hesitancy,
        )
        situation = self._situation(heard, unit.floor)
        weigh = partial(ask_for_wait, judges.end_of_turn, built_in, situation, self._jobs.clock)
        self._job = self._jobs.start(
            "llm", weigh, self._set_wait, lambda _: self._set_wait(TUNING.doubtful_s)
        )

    def _judge_overlap(self, judge: OverlapJudge, unit: Unit) -> None:
        """Asks whenever more is known of a sound over the reply."""
        contested = unit.floor.replying and not self._taker.has_turn
        heard = unit.heard if contested and self._taker.config.turn_detection else None
        reading = (heard.text, heard.read_s, heard.settled) if heard else None
        if reading == self._overlap_reading:
            return
        self._overlap_reading = reading
        self._verdict = Overlap.UNCLEAR
        if self._overlap_job:
            self._overlap_job.cancel()
        if heard:
            situation = self._situation(heard, unit.floor)
            ask = partial(ask_for_overlap, judge, situation, self._jobs.clock)
            self._overlap_job = self._jobs.start("overlap", ask, self._set_verdict)

    def _set_verdict(self, verdict: Overlap | None) -> None:
        # Once all is heard the judge is not asked again, and the reply cannot be held for ever.
        settled = self._overlap_reading is not None and self._overlap_reading[2]
        open_ended = verdict in (Overlap.UNCLEAR, Overlap.LIKELY_BACKCHANNEL, Overlap.DRAGGING)
        self._verdict = None if settled and open_ended else verdict

    def _set_wait(self, wait_s: float) -> None:
        self._wait_s = wait_s

    def _set_guess(self, guess: str | None) -> None:
        self.guess = guess or ""

    def _prefill(self, unit: Unit) -> None:
        """Prefills the history and the words so far while there is time to spare."""
        if unit.floor.writing:
            self._cancel_job()
            self._prefilled = None
            return
        config = self._taker.config
        listening = self._taker.state is State.LISTENING
        # A partial transcript's last word is often half of one, or carries a false full stop.
        words = unit.heard.text.rpartition(" ")[0] if unit.heard and listening else ""
        if words == self._prefilled or config.transcribe_only:
            return
        self._prefilled = words
        clock = self._jobs.clock
        in_a_burst = clock.now() - self._prefill_asked_at < _SETTLING_S
        self._prefill_asked_at = clock.now()

        async def prepare() -> str | None:
            if in_a_burst:
                await anyio.sleep(_SETTLING_S)
            history = await self._model.compute.run_light(self._history)
            request = config.reply.request(with_user_turn(history, words) if words else history)
            return await self._chat.prepare(request, when_idle)

        self._cancel_job()
        self._job = self._jobs.start("prefill", prepare, self._set_guess)

    def _cancel_job(self) -> None:
        if self._job:
            self._job.cancel()
            self._job = None
