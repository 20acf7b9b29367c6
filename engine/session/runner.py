"""The session runner.

Theory of operation
-------------------

A session is one task with one inbox. Commands from the client and results from the stages arrive
there as plain functions, and the task calls them one at a time. None of them awaits, so there is
nothing to lock and no state that is half changed. Slow work runs in jobs (`engine/jobs.py`).

The runner decides nothing about turns itself. It connects parts that each own one thing:

- `Listener`: what the caller is saying.
- The duplex model: who should have the floor. It is shown the facts and returns decisions.
- `ReplyQueue`: whether and when a reply starts.
- `Assistant`: the reply that is open or playing.
- `Conversation`: what has been said.
- `InputBuffer`, `ToolWaits`, `IdleTimer`, `TurnTimer` and `SilenceChain`: one small matter each.

After every change, `_settle` sends the audio that is due, asks the model for decisions and carries
them out. A decision changes the facts, so this repeats until nobody has anything to do. The task
then sleeps until the next message or the earliest deadline. An idle session has neither.
"""

import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio
import numpy as np
from anyio.abc import TaskGroup

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.audio.vad import FRAME_S
from antiphon.engine.clock import Clock, MonotonicClock
from antiphon.engine.compute import in_background
from antiphon.engine.config import SessionConfig
from antiphon.engine.jobs import Failure, Jobs
from antiphon.engine.session import commands, outputs
from antiphon.engine.session.commands import Cause, Command, Refused
from antiphon.engine.session.context import Context
from antiphon.engine.session.continuation import SilenceChain
from antiphon.engine.session.hearing import caller_items
from antiphon.engine.session.hearing.front_end import FrontEnd, ScoredFrame
from antiphon.engine.session.hearing.input_buffer import InputBuffer
from antiphon.engine.session.hearing.listener import Listener
from antiphon.engine.session.history.conversation import Conversation
from antiphon.engine.session.idle_timer import IdleTimer
from antiphon.engine.session.speaking.assistant import Assistant
from antiphon.engine.session.speaking.queue import CLIENT_FIRST_S, ReplyQueue
from antiphon.engine.session.speaking.timing import TurnTimer
from antiphon.engine.session.speaking.tool_waits import ToolWaits
from antiphon.engine.stages import Stages
from antiphon.engine.turns.signals import Decision, Floor, Step, Unit
from antiphon.engine.turns.table import Facts, on_commit

log = logging.getLogger(__name__)

_MOST_ROUNDS = 32
_BACKLOG_POLL_S = 0.05
_STILL_THERE = "Are you still there?"


@asynccontextmanager
async def open_session(
    stages: Stages, config: SessionConfig, emit: outputs.Emit, clock: Clock | None = None
) -> AsyncIterator["Session"]:
    """Runs a session for as long as the context is open. `emit` must not block."""
    async with anyio.create_task_group() as tasks:
        session = Session(_Runner(stages, config, emit, clock or MonotonicClock(), tasks))
        try:
            yield session
        finally:
            session.close()


class Session:
    """The handle by which other tasks use a session. It is the runner's only lasting owner."""

    def __init__(self, runner: "_Runner") -> None:
        self._runner: _Runner | None = runner

    @property
    def busy(self) -> bool:
        """In the middle of a turn, on either side."""
        return self._runner is not None and self._runner.busy

    @property
    def replying(self) -> bool:
        """The assistant is speaking, or is waiting for a tool so that it can."""
        return self._runner is not None and self._runner.replying

    async def submit(self, command: Command) -> None:
        """Returns once the command has taken effect, or raises Refused.

        Audio that comes faster than the stages can take it makes this wait, which is all the
        back-pressure that a sender needs.
        """
        if self._runner is None:
            raise anyio.ClosedResourceError
        await self._runner.submit(command)

    def close(self) -> None:
        """Ends all work and frees the KV cache, however long the handle itself is kept."""
        if self._runner:
            self._runner.close()
        self._runner = None


class _Runner:
    """Owns the session's task and its parts."""

    def __init__(
        self,
        stages: Stages,
        config: SessionConfig,
        emit: outputs.Emit,
        clock: Clock,
        tasks: TaskGroup,
    ) -> None:
        self._share = stages.load.join()
        report = partial(_report, stages, emit)
        self._jobs = Jobs(tasks, clock, stages.limits.stage_timeout_s, report, self._share)
        self._model = stages.duplex.open(self._jobs, config)
        self._context = Context(
            stages, config, Conversation(self._model.remember), self._jobs, emit
        )
        self._emit = emit
        self._echo = EchoCanceller(config.echo_cancellation)
        self._front_end = FrontEnd(stages.vad.open(), self._echo)
        self._front_end.reduce_noise = config.noise_reduction
        self._listener = Listener(self._context)
        self._input = InputBuffer()
        self._assistant = Assistant(self._context, self._model, self._echo)
        self._queue = ReplyQueue(self._context, self._model, self._assistant)
        self._tools = ToolWaits(self._context, self._queue)
        self._idle = IdleTimer(self._context)
        self._timer = TurnTimer()
        self._chain = SilenceChain(stages.duplex.capabilities.period_s)
        self._submitting = anyio.Lock(fast_acquire=True)
        self._hung_up = False
        self._scope = anyio.CancelScope()
        tasks.start_soon(self._run, name="antiphon-session")

    @property
    def busy(self) -> bool:
        return self.replying or self._queue.waiting or self._listener.utterance is not None

    @property
    def replying(self) -> bool:
        return self._assistant.replying or self._tools.pending

    def close(self) -> None:
        self._scope.cancel()
        self._jobs.close()

    # In the task that submits.

    async def submit(self, command: Command) -> None:
        async with self._submitting:
            if isinstance(command, commands.AppendAudio):
                await self._append(command)
            else:
                await self._in_session(partial(self._obey, command))

    async def _append(self, command: commands.AppendAudio) -> None:
        stages = self._context.stages
        second = command.format.bytes_per_second
        for start in range(0, len(command.data), second):
            while max(self._listener.backlog_s, self._model.backlog_s) > stages.limits.backlog_s:
                await anyio.sleep(_BACKLOG_POLL_S)
            data = command.data[start : start + second]
            arrived = self._context.now()
            push = partial(self._front_end.push, data, command.format, arrived)
            self._share.sent_audio(len(data) / second)
            # A live caller's audio never waits for a lane. Audio at full speed would take a core.
            if self._share.outruns_clock:
                frames = await stages.compute.run(push, in_background)
            else:
                frames = await stages.compute.run_light(push)
            await self._in_session(partial(self._hear, frames, len(data) / second, arrived))

    async def _in_session(self, action: Callable[[], None]) -> None:
        done = anyio.Event()
        refusals = []

        def act() -> None:
            try:
                action()
            except Refused as refusal:
                # Its traceback would make a reference cycle that keeps the session alive.
                refusals.append(refusal.with_traceback(None))
            done.set()

        await self._jobs.post(act)
        await done.wait()
        if refusals:
            raise refusals.pop()

    # The session's task.

    async def _run(self) -> None:
        with self._scope:
            while not self._scope.cancel_called:
                self._settle()
                if action := await self._jobs.next_action(self._next_wake()):
                    action()

    def _settle(self) -> None:
        self._feed_silence()
        for _ in range(_MOST_ROUNDS):
            self._send_what_is_due()
            acted = (
                self._take_transcripts()
                or self._step(silence())
                or self._queue.start_due(self._caller_has_floor())
                or self._watch_deadlines()
            )
            if not acted:
                break
        else:
            log.error("the duplex model was still deciding after %d rounds", _MOST_ROUNDS)
        if not self._model.wants_silence:
            self._chain.clear()
        finished = self._queue.closed and not (self._assistant.replying or self._queue.waiting)
        if finished and not self._hung_up:
            self._hung_up = True
            self._emit(outputs.HungUp())

    def _next_wake(self) -> float:
        return min(
            self._silence_deadline(),
            self._assistant.next_wake(),
            self._queue.next_wake(),
            self._tools.next_wake(),
            self._idle.deadline(),
        )

    def _caller_has_floor(self) -> bool:
        return bool(self._listener.utterance and self._context.config.turn_detection)

    def _send_what_is_due(self) -> None:
        self._queue.side.advance()
        response = self._assistant.open
        was_silent = response is not None and not response.playback.sent_s
        calls = self._assistant.advance()
        if response is None:
            return
        now = self._context.now()
        began = was_silent and response.playback.sent_s
        if began and (stages := self._timer.first_audio(response, now)):
            self._emit(outputs.TurnTiming(response.id, stages))
        for call in calls:
            self._tools.called(call.call_id)
            self._timer.tool_called(response, now)

    def _take_transcripts(self) -> bool:
        finished = self._listener.transcribe(over_reply=self._assistant.replying)
        for utterance in finished:
            caller_items.complete_turn(self._context, utterance)
            if utterance.failure and not utterance.text:
                self._queue.turn_was_lost(utterance.item_id)
        return bool(finished)

    def _watch_deadlines(self) -> bool:
        attached = self._assistant.attached
        talking = self._assistant.replying or self._queue.waiting or self._caller_has_floor()
        if self._tools.watch(quiet=attached and not talking):
            if not self._tools.pending:
                self._timer.tools_answered(self._context.now())
            return True
        idle = attached and self._queue.may_reply and not self.busy
        position_s = self._listener.position_s
        if (start_s := self._idle.watch(idle, position_s)) is None:
            return False
        caller_items.commit_silence(self._context, start_s, position_s)
        # A model that reads no prompt would never see the cue, so the voice asks in its place.
        reads_prompt = self._context.stages.duplex.capabilities.reads_prompt
        self._queue.add_wish(say=None if reads_prompt else _STILL_THERE)
        return True

    # The duplex model.

    def _floor(self) -> Floor:
        utterance = self._listener.utterance
        return replace(
            self._assistant.floor(),
            answer_due=self._queue.awaits_model,
            unanswered=self._queue.unanswered(),
            cut_by_caller=utterance is not None and utterance.interrupted_reply,
            may_draft=self._context.stages.limits.drafts and self._queue.may_reply,
        )

    def _step(self, audio: Samples, injected: bool = False) -> bool:
        submitted = self._context.now()
        step = self._model.step(Unit(audio, self._listener.heard(), self._floor(), injected))
        if injected:
            # This comes first, so that a decision which ends the reply can clear the chain.
            self._chain.silence_accepted(submitted)
        if step:
            self._carry_out(step)
        return step is not None

    def _carry_out(self, step: Step) -> None:
        if step.decisions:
            names = tuple(decision.name.lower() for decision in step.decisions)
            self._emit(outputs.TurnDecided(step.reason, names))
        for decision in step.decisions:
            self._apply(decision, step.reason)

    def _apply(self, decision: Decision, reason: str) -> None:
        assistant = self._assistant
        utterance = self._listener.utterance
        match decision:
            case Decision.LISTEN:
                self._listener.announce()
                if not assistant.replying:
                    self._emit(outputs.Listening(reason, assistant.replies_cut))
            case Decision.DRAFT if utterance and self._floor().may_draft:
                assistant.draft(utterance.text, utterance.item_id)
            case Decision.WITHDRAW:
                assistant.drafts.withdraw()
            case Decision.END_TURN:
                self._input.turn_detected(self._end_turn(self._context.config.answers_turns))
            case Decision.DISMISS:
                self._listener.discard()
            case Decision.SPEAK:
                self._queue.answer()
            case Decision.PICK_UP:
                self._timer.forget()
                self._queue.pick_up()
            case Decision.CANCEL_QUEUED:
                self._queue.cancel_queued()
            case Decision.STAY_SILENT:
                self._timer.forget()
                self._queue.decline()
                assistant.drafts.withdraw()
                self._emit(outputs.Listening(reason, assistant.replies_cut))
            case Decision.HOLD:
                assistant.hold(True, reason)
                if utterance:
                    onset = utterance.ended_at - (utterance.end_s - utterance.start_s)
                    self._emit(outputs.Measured("stop", assistant.silent_at() - onset))
            case Decision.RESUME:
                assistant.hold(False, reason)
            case Decision.TAKE_BACK:
                assistant.take_back()
            case Decision.YIELD:
                self._listener.interrupt()
                assistant.give_way(reason)
                self._chain.clear()

    def _silence_deadline(self) -> float:
        return self._chain.deadline(self._context.now()) if self._model.wants_silence else math.inf

    def _feed_silence(self) -> None:
        deadline = self._silence_deadline()
        if (lateness := self._context.now() - deadline) < 0:
            return
        period_s = self._context.stages.duplex.capabilities.period_s
        self._emit(outputs.Measured("continuation_lateness", lateness))
        # The caller's last sounds may still be in the front end, unless a thread is using it.
        tail = silence() if self._submitting.locked() else self._front_end.drain()
        self._listener.hear_silence(period_s, tail)
        self._step(silence(round(period_s * INPUT_RATE)), injected=True)

    # Commands.

    def _hear(self, frames: list[ScoredFrame], chunk_s: float, arrived: float) -> None:
        self._input.audio_arrived()
        self._emit(outputs.Measured("input_lag", self._context.now() - arrived))
        unstepped = []
        for index, frame in enumerate(frames, 1):
            captured_at = arrived - (len(frames) - index) * FRAME_S
            self._listener.hear(frame, captured_at, self._assistant.replying)
            unstepped.append(frame.audio)
            # Until a voice begins there is nothing to decide frame by frame.
            if self._listener.utterance is None and index < len(frames):
                continue
            audio = np.concatenate(unstepped)
            unstepped = []
            for _ in range(_MOST_ROUNDS):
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
                self._clear_input(unanswered)
            case commands.AddItem():
                self._add_item(command)
            case commands.GetItem(item_id):
                self._emit(outputs.ItemFound(self._context.conversation.get(item_id)))
            case commands.DeleteItem(item_id):
                self._context.conversation.delete(item_id)
            case commands.Truncate(item_id, heard_s):
                self._assistant.truncate(item_id, heard_s)
            case commands.Acknowledge(item_id, played_s):
                self._assistant.acknowledge(item_id, played_s)
            case commands.Respond():
                self._queue.request(command)
            case commands.Cancel(response_id):
                self._cancel(response_id)
            case commands.ClearOutput(response_id, confirm):
                self._assistant.clear(response_id, confirm)
                self._chain.clear()
            case commands.SetAttached(attached):
                self._assistant.set_attached(attached)
            case commands.HangUp(goodbye):
                self._queue.close(goodbye)

    def _configure(self, config: SessionConfig) -> None:
        self._context.config = config
        self._echo.enabled = config.echo_cancellation
        self._front_end.reduce_noise = config.noise_reduction
        self._model.configure(config)
        if not config.answers_turns:
            self._assistant.drafts.withdraw()
        if config.transcribe_only:
            self._queue.decline()
            self._queue.cancel_queued()

    def _commit(self, respond: bool | None, may_repeat: bool) -> None:
        config = self._context.config
        repeated = self._input.commit(self._listener.utterance is not None, may_repeat)
        self._chain.input_ended()
        if repeated:
            previous_id = self._context.conversation.previous_id(repeated)
            self._emit(outputs.Committed(repeated, previous_id))
            if respond and not config.answers_turns and not self._assistant.replying:
                self._queue.add_turn(repeated)
        else:
            floor = self._assistant.floor()
            facts = Facts(
                voice=self._caller_has_floor(),
                replying=floor.replying,
                on_interruption=floor.on_interruption,
            )
            if step := on_commit(facts):
                self._carry_out(step)
            answer = config.answers_turns if respond is None else respond
            self._end_turn(answer, self._front_end.drain(), 0 if respond else CLIENT_FIRST_S)
        if not (self._queue.waiting or self._assistant.open):
            self._assistant.drafts.withdraw()
            self._emit(outputs.Listening("not_asked", self._assistant.replies_cut))

    def _end_turn(self, answer: bool, tail: Samples | None = None, delay_s: float = 0) -> str:
        utterance = self._listener.close(tail)
        self._timer.turn_ended(utterance)
        caller_items.commit_turn(self._context, utterance)
        if answer:
            self._queue.add_turn(utterance.item_id, delay_s)
        return utterance.item_id

    def _clear_input(self, unanswered: bool) -> None:
        if unanswered:
            self._queue.decline()
            self._queue.cancel_queued()
        self._listener.discard(self._front_end.drain())
        self._assistant.drafts.withdraw()
        self._input.clear()

    def _add_item(self, command: commands.AddItem) -> None:
        item = command.item
        # The client has been told these ids, though their items may not exist yet.
        unfinished = (self._listener.utterance, self._assistant.open, *self._queue.side.open)
        if any(each and each.item_id == item.id for each in unfinished):
            raise Refused(Cause.DUPLICATE_ITEM, f"the id {item.id!r} belongs to a turn in progress")
        caller_items.add_item(self._context, item, command.after, command.audio)
        if item.kind == "user" and item.text:
            self._model.add_text(item.text)
        if item.kind == "result":
            if self._tools.answered(item.call_id):
                self._timer.tools_answered(self._context.now())
            self._queue.result_added(item.call_id, command.respond)
        elif command.respond:
            self._queue.add_wish(CLIENT_FIRST_S)

    def _cancel(self, response_id: str | None) -> None:
        response = self._assistant.open
        if response and response_id in (None, response.id):
            self._assistant.stop("cancelled")
            self._chain.clear()
        else:
            self._queue.side.cancel(response_id)


def _report(stages: Stages, emit: outputs.Emit, failure: Failure) -> None:
    stages.health.failed("llm" if failure.stage == "prefill" else failure.stage)
    emit(failure)
