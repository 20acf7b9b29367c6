"""The session runner: one inbox, one clock, one owner of state.

Every change happens in `_run`'s task, in a plain function that never awaits, so there is nothing
to lock and no state that is half changed. After each one the runner steps the duplex model until
it has no more to decide, sends the audio that is due, and sleeps until the next message or
deadline. An idle session has neither.
"""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import anyio
import numpy as np
from anyio.abc import TaskGroup

from antiphon.engine.asr.recording import transcribe_recording
from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.audio.vad import FRAME_S
from antiphon.engine.clock import Clock, MonotonicClock
from antiphon.engine.config import SessionConfig
from antiphon.engine.duplex.base import Decision, OnInterruption, Unit
from antiphon.engine.jobs import Jobs
from antiphon.engine.llm.base import with_user_turn
from antiphon.engine.session import commands, outputs
from antiphon.engine.session.commands import Cause, Command, Refused
from antiphon.engine.session.continuation import SilenceChain
from antiphon.engine.session.hearing.front_end import Frame, FrontEnd
from antiphon.engine.session.hearing.listener import Listener
from antiphon.engine.session.history.conversation import Conversation
from antiphon.engine.session.speaking.responder import Responder
from antiphon.engine.session.speaking.timing import stage_times
from antiphon.engine.session.turns import CLIENT_FIRST_S, Turns
from antiphon.engine.stages import Stages

_MOST_STEPS = 16
_BACKLOG_POLL_S = 0.05


@asynccontextmanager
async def open_session(
    stages: Stages, config: SessionConfig, emit: outputs.Emit, clock: Clock | None = None
) -> AsyncIterator["Session"]:
    """Runs a session for as long as the context is open. `emit` must not block."""
    async with anyio.create_task_group() as tasks:
        session = Session(stages, config, emit, clock or MonotonicClock(), tasks)
        try:
            yield session
        finally:
            tasks.cancel_scope.cancel()


class Session:
    def __init__(
        self,
        stages: Stages,
        config: SessionConfig,
        emit: outputs.Emit,
        clock: Clock,
        tasks: TaskGroup,
    ) -> None:
        self._stages, self._config, self._emit, self._clock = stages, config, emit, clock
        self._jobs = jobs = Jobs(tasks, clock, stages.limits.stage_timeout_s, emit)
        self._model = model = stages.duplex.open(jobs, config)
        self._conversation = history = Conversation(lambda: model.remember(history.messages()))
        self._echo = EchoCanceller(config.echo_cancellation)
        self._front_end = FrontEnd(stages.vad.open(), self._echo)
        self._turns = Turns(history, jobs, emit)
        self._listener = Listener(stages.recognizer, jobs, config, emit, self._turns.transcribed)
        self._responder = Responder(stages, model, history, self._echo, jobs, config, emit)
        self._chain = SilenceChain(stages.duplex.capabilities.period_s)
        self._submitting = anyio.Lock(fast_acquire=True)
        self._uncommitted = False
        """Audio has come since the client's own last commit."""
        self._self_committed: str | None = None
        """The turn that the server has committed since then."""
        self._idle_since: tuple[float, float] | None = None
        tasks.start_soon(self._run, name="antiphon-session")

    @property
    def busy(self) -> bool:
        """In the middle of a turn, on either side."""
        return bool(self._responder.replying or self._listener.utterance or self._turns.debt)

    @property
    def replying(self) -> bool:
        return self._responder.replying

    async def submit(self, command: Command) -> None:
        """Returns once the command has taken effect, or raises Refused.

        Audio that comes faster than the stages can take it makes this wait, which is all the
        back-pressure that a sender needs.
        """
        async with self._submitting:
            if isinstance(command, commands.AppendAudio):
                await self._append(command)
            else:
                await self._in_session(partial(self._obey, command))

    async def _append(self, command: commands.AppendAudio) -> None:
        second, limit_s = command.format.bytes_per_second, self._stages.limits.backlog_s
        for start in range(0, len(command.data), second):
            while max(self._listener.backlog_s, self._model.backlog_s) > limit_s:
                with self._clock.timeout(_BACKLOG_POLL_S):
                    await anyio.sleep_forever()
            data, arrived = command.data[start : start + second], self._clock.now()
            push = partial(self._front_end.push, data, command.format, arrived)
            frames = await self._stages.compute.run_light(push)
            await self._in_session(partial(self._hear, frames, len(data) / second, arrived))

    async def _in_session(self, action: Callable[[], None]) -> None:
        done, refusals = anyio.Event(), []

        def act() -> None:
            try:
                action()
            except Refused as refusal:
                refusals.append(refusal)
            done.set()

        await self._jobs.post(act)
        await done.wait()
        if refusals:
            raise refusals[0]

    async def _run(self) -> None:
        try:
            while True:
                self._settle()
                if action := await self._jobs.next_action(self._next_wake()):
                    action()
        finally:
            self._jobs.close()

    # What happens after every change.

    def _settle(self) -> None:
        self._feed_silence()
        for _ in range(_MOST_STEPS):
            self._send_what_is_due()
            self._listener.transcribe(over_reply=self._responder.replying)
            if not (self._step(silence()) or self._pay_debt() or self._watch_idleness()):
                break
        if not self._model.wants_silence:
            self._chain.clear()

    def _next_wake(self) -> float:
        wakes = (self._responder.next_wake(), self._turns.next_wake(), self._idle_deadline())
        return min(self._silence_deadline(), *wakes)

    def _step(self, audio: Samples, injected: bool = False) -> bool:
        submitted = self._clock.now()
        floor = self._responder.floor(self._turns.debt is not None, self._turns.unanswered())
        step = self._model.step(Unit(audio, self._listener.heard(), floor, injected))
        if injected:
            # Before the decisions, since one that ends the turn must have the last word.
            self._chain.silence_accepted(submitted)
        if step is None:
            return False
        for decision in step.decisions:
            self._carry_out(decision, step.reason)
        return True

    def _carry_out(self, decision: Decision, reason: str) -> None:
        listener, responder, turns = self._listener, self._responder, self._turns
        match decision:
            case Decision.LISTEN:
                listener.announce()
                if not responder.replying:
                    self._emit(outputs.Listening(reason, responder.epoch))
            case Decision.DRAFT if listener.utterance:
                text, key = listener.utterance.text, listener.utterance.item_id
                responder.draft(with_user_turn(self._conversation.messages(), text, key))
            case Decision.WITHDRAW:
                responder.withdraw()
            case Decision.END_TURN:
                self._self_committed = self._end_turn(self._config.answers_turns)
            case Decision.DISMISS:
                listener.discard()
            case Decision.SPEAK:
                self._respond(commands.Respond())
            case Decision.PICK_UP:
                turns.debt = turns.last_spoken = None
                responder.pick_up()
            case Decision.STAY_SILENT:
                turns.debt = turns.last_spoken = None
                responder.withdraw()
                self._emit(outputs.Listening(reason, responder.epoch))
            case Decision.HOLD | Decision.RESUME:
                responder.hold(decision is Decision.HOLD, reason)
                if decision is Decision.HOLD and (utterance := listener.utterance):
                    onset = utterance.ended_at - (utterance.end_s - utterance.start_s)
                    self._emit(outputs.Measured("stop", responder.silent_at() - onset))
            case Decision.YIELD:
                listener.announce(again=True)
                responder.announce_yield(reason)
                self._stop_reply("interrupted")

    def _send_what_is_due(self) -> None:
        response, utterance = self._responder.open, self._turns.last_spoken
        self._responder.advance()
        if response and utterance and response.playback.sent_s:
            self._turns.last_spoken = None
            stages = stage_times(utterance, response.reply, self._clock.now())
            self._emit(outputs.TurnTiming(response.id, stages))

    def _pay_debt(self) -> bool:
        """Starts a response that was ordered earlier, once the floor is free."""
        debt = self._turns.due()
        caller_has_floor = self._listener.utterance and self._config.turn_detection
        if not (debt and debt.order) or self._responder.open or caller_has_floor:
            return False
        self._respond(debt.order)
        return True

    # Silence continuation.

    def _silence_deadline(self) -> float:
        return self._chain.deadline(self._clock.now()) if self._model.wants_silence else math.inf

    def _feed_silence(self) -> None:
        deadline = self._silence_deadline()
        if (lateness := self._clock.now() - deadline) < 0:
            return
        period_s = self._stages.duplex.capabilities.period_s
        self._emit(outputs.Measured("continuation_lateness", lateness))
        # The caller's last sounds may still be in the front end's filters.
        idle = not self._submitting.locked()
        self._listener.hear_silence(period_s, self._front_end.drain() if idle else silence())
        self._step(silence(round(period_s * INPUT_RATE)), injected=True)

    def _idle_deadline(self) -> float:
        detection = self._config.turn_detection
        if detection and detection.idle_timeout_s and self._config.answers_turns:
            return self._idle_since[0] + detection.idle_timeout_s if self._idle_since else math.inf
        return math.inf

    def _watch_idleness(self) -> bool:
        now, position_s = self._clock.now(), self._listener.position_s
        idle = not self.busy and self._responder.attached
        self._idle_since = (self._idle_since or (now, position_s)) if idle else None
        if self._idle_since is None or now < self._idle_deadline():
            return False
        self._turns.time_out(self._idle_since[1], position_s)
        return True

    # Commands.

    def _hear(self, frames: list[Frame], chunk_s: float, arrived: float) -> None:
        self._uncommitted = True
        self._emit(outputs.Measured("input_lag", self._clock.now() - arrived))
        unstepped = []
        for index, frame in enumerate(frames, 1):
            self._listener.hear(frame, arrived - (len(frames) - index) * FRAME_S)
            unstepped.append(frame.audio)
            # Until a voice begins there is nothing to decide frame by frame.
            if self._listener.utterance is None and index < len(frames):
                continue
            audio, unstepped = np.concatenate(unstepped), []
            for _ in range(_MOST_STEPS):
                if not self._step(audio):
                    break
                audio = silence()
        self._chain.input_accepted(arrived, chunk_s, self._model.buffered_s)

    def _obey(self, command: Command) -> None:
        match command:
            case commands.Configure(config):
                self._configure(config)
            case commands.Commit(respond, may_repeat):
                self._commit(respond, may_repeat)
            case commands.ClearInput(unanswered):
                if unanswered:
                    self._turns.debt = None
                self._listener.discard(self._front_end.drain())
                self._responder.withdraw()
                self._uncommitted, self._self_committed = False, None
            case commands.AddItem():
                self._add_item(command)
            case commands.GetItem(item_id):
                self._emit(outputs.ItemFound(self._conversation.get(item_id)))
            case commands.DeleteItem(item_id):
                self._conversation.delete(item_id)
            case commands.Truncate(item_id, heard_s):
                self._responder.truncate(item_id, heard_s)
            case commands.Acknowledge(item_id, played_s):
                self._responder.acknowledge(item_id, played_s)
            case commands.Respond():
                self._order_response(command)
            case commands.Cancel(response_id):
                self._responder.check_open(response_id)
                self._stop_reply("cancelled")
            case commands.ClearOutput(response_id, confirm):
                self._responder.clear(response_id, confirm)
                self._chain.clear()
            case commands.SetAttached(attached):
                self._responder.set_attached(attached)

    def _configure(self, config: SessionConfig) -> None:
        self._config = self._listener.config = self._responder.config = config
        self._echo.enabled = config.echo_cancellation
        self._model.configure(config)
        if not config.answers_turns:
            self._responder.withdraw()

    def _commit(self, respond: bool | None, may_repeat: bool) -> None:
        already = self._self_committed if self._listener.utterance is None else None
        if not (self._uncommitted or self._listener.utterance) or (already and not may_repeat):
            raise Refused(Cause.NOTHING_TO_COMMIT, "the input audio buffer is empty")
        self._uncommitted, self._self_committed = False, None
        self._chain.input_ended()
        answer = self._config.answers_turns if respond is None else respond
        answer = answer and not self._config.transcribe_only
        if already:
            self._emit(outputs.Committed(already, self._conversation.previous_id(already)))
            if respond and not self._config.answers_turns and not self._responder.replying:
                self._turns.owe(already)
        else:
            floor = self._responder.floor(False, None)
            yields = floor.replying and floor.on_interruption is OnInterruption.YIELD
            if yields and self._listener.utterance and self._config.turn_detection:
                self._carry_out(Decision.YIELD, "commit")
            self._end_turn(answer, self._front_end.drain(), 0 if respond else CLIENT_FIRST_S)
        if not (self._turns.debt or self._responder.open):
            self._responder.withdraw()
            self._emit(outputs.Listening("not_asked", self._responder.epoch))

    def _end_turn(self, answer: bool, tail: Samples | None = None, delay_s: float = 0) -> str:
        utterance = self._listener.close(tail)
        self._turns.commit(utterance)
        if answer:
            self._turns.owe(utterance.item_id, delay_s)
        return utterance.item_id

    def _add_item(self, command: commands.AddItem) -> None:
        stages, options, item = self._stages, self._config.transcription, command.item

        async def transcribe(audio: Samples) -> str:
            passages = transcribe_recording(
                audio, stages.recognizer, stages.vad, stages.compute, options
            )
            return "".join([passage.text async for passage in passages])

        audio = command.audio
        self._turns.add(item, command.after, None if audio is None else partial(transcribe, audio))
        if item.kind == "user" and item.text:
            self._model.add_text(item.text)
        if command.respond and not self._conversation.awaits_sibling(item.call_id):
            self._turns.owe(delay_s=CLIENT_FIRST_S, order=commands.Respond())

    def _order_response(self, order: commands.Respond) -> None:
        if self._config.transcribe_only:
            raise Refused(Cause.INVALID, "a transcription session gives no responses")
        for entry in order.context or ():
            if isinstance(entry, str):
                self._conversation.get(entry)
        response = self._responder.open
        if response is None:
            self._respond(order)
        elif self._conversation.result_count > response.results_known:
            # The open response cannot know of this result, which would otherwise go unspoken.
            self._turns.owe(order=order)
        else:
            raise Refused(Cause.ALREADY_RESPONDING, f"response {response.id} is still in progress")

    def _respond(self, order: commands.Respond) -> None:
        if order.in_history and order.say is None:
            self._turns.debt = None
        elif self._turns.debt and self._turns.debt.order is order:
            self._turns.debt.order = None
        self._responder.respond(order)

    def _stop_reply(self, outcome: outputs.Outcome) -> None:
        self._responder.stop(outcome)
        self._chain.clear()
