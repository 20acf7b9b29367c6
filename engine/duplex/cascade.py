"""The default duplex model: a cascade of ASR and a chat LLM behind a native-duplex interface."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.compute import Compute, Due
from antiphon.engine.config import SessionConfig
from antiphon.engine.duplex.base import Capabilities, Heard, ReplyPart, Step, Unit
from antiphon.engine.jobs import Job, Jobs
from antiphon.engine.llm.base import ChatModel, ChatRequest, Message, with_user_turn
from antiphon.engine.runtime.urgency import CALLER_WAITS_S, SPARE_TIME_S, due_in
from antiphon.engine.turns.end_of_turn import DOUBTFUL_S, Evidence, semantic_wait
from antiphon.engine.turns.prosody import cadence
from antiphon.engine.turns.smart_turn import SmartTurn
from antiphon.engine.turns.table import State
from antiphon.engine.turns.taker import TurnTaker


@dataclass(frozen=True)
class Cascade:
    llm: ChatModel
    compute: Compute
    smart_turn: SmartTurn | None = None

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(period_s=0.2, tools=self.llm.supports_tools)

    def open(self, jobs: Jobs, config: SessionConfig) -> "CascadeSession":
        return CascadeSession(self, jobs, config)


class CascadeSession:
    buffered_s = backlog_s = 0.0

    def __init__(self, model: Cascade, jobs: Jobs, config: SessionConfig) -> None:
        self._model, self._jobs = model, jobs
        self._chat = model.llm.open()
        self._turns = TurnTaker(config, drafts=True)
        self._history: tuple[Message, ...] = ()
        # The KV cache serves one job at a time: a prefill, the weighing of a pause, or a reply.
        self._job: Job | None = None
        self._prefilled: str | None = ""
        self._weighed: tuple[str, float] | None = None
        self._wait_s: float | None = None

    @property
    def wants_silence(self) -> bool:
        return self._turns.awaits_audio

    def configure(self, config: SessionConfig) -> None:
        self._turns.config, self._prefilled = config, None

    def remember(self, history: tuple[Message, ...]) -> None:
        self._history, self._prefilled = history, None

    def add_text(self, text: str) -> None:
        """It comes with the history."""

    def interrupt(self) -> None:
        """Nothing to undo: the next prompt holds what was heard, and the cache follows it."""

    def step(self, unit: Unit) -> Step | None:
        heard = unit.heard
        pausing = heard is not None and heard.settled and self._turns.has_turn
        pause = (heard.text, heard.length_s) if heard and pausing and heard.text else None
        if pause != self._weighed:
            self._weighed, self._wait_s = pause, None
            self._cancel_job()
            if heard and pause:
                self._weigh_pause(heard)
        step = self._turns.step(unit, self._wait_s)
        if step is None and pause is None and not len(unit.audio):
            self._prefill(unit)
        return step

    def reply(self, request: ChatRequest, due: Due) -> AsyncGenerator[ReplyPart]:
        return self._chat.generate(request, due)

    def _weigh_pause(self, heard: Heard) -> None:
        config, due = self._turns.config, due_in(self._jobs.clock, CALLER_WAITS_S)
        if not (config.turn_detection and config.turn_detection.semantic):
            return
        request = config.reply.request(with_user_turn(self._history, heard.text))
        asked = [m.text for m in self._history[-1:] if m.role == "assistant"]

        async def weigh(audio: Samples) -> float:
            compute, smart_turn = self._model.compute, self._model.smart_turn
            evidence = Evidence(
                heard.text,
                await self._chat.completeness(request, due),
                await compute.run(lambda: cadence(audio), due),
                await compute.run(lambda: smart_turn.probability(audio), due)
                if smart_turn
                else None,
                answers_question=any(text.rstrip().endswith("?") for text in asked),
            )
            return semantic_wait(evidence, config.phrases)

        audio = heard.recent_audio()
        self._job = self._jobs.start(
            "llm", lambda: weigh(audio), self._set_wait, lambda _: self._set_wait(DOUBTFUL_S)
        )

    def _set_wait(self, wait_s: float) -> None:
        self._wait_s = wait_s

    def _prefill(self, unit: Unit) -> None:
        """Reads the history and the words so far while there is time to spare."""
        if unit.floor.writing:
            self._cancel_job()
            self._prefilled = None
            return
        listening = self._turns.state is State.LISTENING
        # A partial transcript's last word is often half of one, or carries a false full stop.
        words = unit.heard.text.rpartition(" ")[0] if unit.heard and listening else ""
        if words == self._prefilled or self._turns.config.transcribe_only:
            return
        self._prefilled = words
        messages = with_user_turn(self._history, words) if words else self._history
        request = self._turns.config.reply.request(messages)
        due = due_in(self._jobs.clock, SPARE_TIME_S)
        self._cancel_job()
        self._job = self._jobs.start("prefill", lambda: self._chat.prepare(request, due))

    def _cancel_job(self) -> None:
        if self._job:
            self._job.cancel()
            self._job = None
