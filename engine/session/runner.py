"""The session runner.

Theory of operation
-------------------

A session is one task with one inbox. Commands from the client and results from the stages arrive
there as plain functions, and the task calls them one at a time. None of them awaits, so there is
nothing to lock and no state that is half changed. Slow work runs in jobs (`engine/jobs.py`).

The runner decides nothing about turns itself. It drives the session's parts (`parts.py`):

- `Listener`: what the caller is saying.
- The duplex model: who should have the floor. It is shown the facts and returns decisions.
- `ReplyQueue`: whether and when a reply starts.
- `Assistant`: the reply that is open or playing.
- `Conversation`: what has been said.
- `ToolWaits`, `IdleTimer` and `SilenceChain`: what to do when a tool, a caller or audio is late.

Who has the floor is a state machine, in `turns/table.py`. Three other parts have states of their
own: `Attention` (whose voice this is), `ReplyQueue` (what waits to be said) and `Assistant`
(whether a reply is drafted, open, held or playing out).

Other tasks hold a `Session` (`handle.py`), and `command_handling.py` carries out what they submit.

After every change, `_settle` sends the audio that is due, asks the model for decisions and carries
them out. A decision changes the facts, so this repeats until nobody has anything to do. The task
then sleeps until the next message or the earliest deadline. An idle session has neither.

Audio is the one thing that skips the inbox, since it comes fifty times a second and seldom changes
anything. The task that brings it calls `_hear`, and `_settle` only if something has happened.
These do not await either, so they too run between two of the session's own functions.
"""

import logging
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import anyio
import numpy as np
from anyio.abc import TaskGroup

from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.audio.vad import FRAME_S
from antiphon.engine.compute import in_background
from antiphon.engine.session import commands, outputs
from antiphon.engine.session.command_handling import obey
from antiphon.engine.session.commands import Command, Refused
from antiphon.engine.session.hearing import caller_items
from antiphon.engine.session.hearing.front_end import ScoredFrame
from antiphon.engine.session.history.items import Item, new_id
from antiphon.engine.session.parts import SessionParts
from antiphon.engine.turns.signals import Decision, Floor, Step, Unit

log = logging.getLogger(__name__)

_MOST_ROUNDS = 32
_MOST_BACKLOG_S = 30
"""Audio that may wait for a stage before the sender is made to wait too."""
_BACKLOG_POLL_S = 0.05
_LONGEST_LIVE_CHUNK_S = 0.25
"""A longer chunk would hold up the event loop, and is filtered in a thread."""
_STILL_THERE = "Are you still there?"


class Runner:
    """Runs one session's task, and carries out the duplex model's decisions."""

    def __init__(self, parts: SessionParts, tasks: TaskGroup) -> None:
        self._parts = parts
        self._submitting = anyio.Lock(fast_acquire=True)
        self._hung_up = False
        self._wakes_at = math.inf
        self._scope = anyio.CancelScope()
        tasks.start_soon(self._run, name="antiphon-session")

    @property
    def busy(self) -> bool:
        parts = self._parts
        caller_is_active = parts.listener.utterance is not None or parts.keypad.in_use
        return self.replying or parts.queue.waiting or caller_is_active

    @property
    def replying(self) -> bool:
        return self._parts.assistant.replying or self._parts.tools.pending

    def close(self) -> None:
        self._scope.cancel()
        self._parts.jobs.close()

    # In the task that submits.

    async def submit(self, command: Command) -> None:
        # These end or pause a call. They must not wait for a long append, whoever is sending it.
        urgent = isinstance(command, commands.HangUp | commands.ClearOutput | commands.SetAttached)
        async with nullcontext() if urgent else self._submitting:
            if isinstance(command, commands.AppendAudio):
                await self._append(command)
            else:
                await self._in_session(partial(obey, self._parts, command, self._carry_out))

    async def _append(self, command: commands.AppendAudio) -> None:
        parts = self._parts
        stages = parts.context.stages
        second = command.format.bytes_per_second
        for start in range(0, len(command.data), second):
            while max(parts.listener.backlog_s, parts.model.backlog_s) > _MOST_BACKLOG_S:
                await anyio.sleep(_BACKLOG_POLL_S)
            data = command.data[start : start + second]
            arrived = parts.context.now()
            chunk_s = len(data) / second
            parts.share.sent_audio(chunk_s)
            push = partial(parts.front_end.push, data, command.format, arrived)
            # Audio sent faster than real time queues behind the models, since it could otherwise
            # take a whole core.
            if parts.share.outruns_clock:
                frames = await stages.compute.run(push, in_background)
            elif chunk_s > _LONGEST_LIVE_CHUNK_S:
                frames = await stages.compute.run_light(push)
            else:
                frames = await parts.front_end.push_live(
                    data, command.format, arrived, self._awaits_sound()
                )
            if self._scope.cancel_called:
                raise anyio.ClosedResourceError
            if self._hear(frames, chunk_s, arrived):
                self._settle()
            elif not parts.model.wants_silence:
                parts.chain.clear()
            if self._next_wake() < self._wakes_at:
                # The session's task has only to set its timer anew.
                await parts.jobs.post(lambda: None)

    def _awaits_sound(self) -> bool:
        """Whether quiet audio can change nothing. A native model keeps its time by every frame."""
        parts = self._parts
        native = parts.context.stages.duplex.capabilities.own_audio
        return not (native or parts.listener.utterance or parts.model.wants_silence)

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

        await self._parts.jobs.post(act)
        await done.wait()
        if refusals:
            raise refusals.pop()

    # The session's task.

    async def _run(self) -> None:
        with self._scope:
            while not self._scope.cancel_called:
                self._settle()
                self._wakes_at = self._next_wake()
                if action := await self._parts.jobs.next_action(self._wakes_at):
                    action()

    def _settle(self) -> None:
        parts = self._parts
        self._feed_silence()
        for _ in range(_MOST_ROUNDS):
            self._send_what_is_due()
            acted = (
                self._take_transcripts()
                or self._take_keys()
                or self._step(silence())
                or parts.queue.start_due(parts.caller_has_floor())
                or self._watch_deadlines()
            )
            if not acted:
                break
        else:
            log.error("the duplex model was still deciding after %d rounds", _MOST_ROUNDS)
        if not parts.model.wants_silence:
            parts.chain.clear()
        finished = parts.queue.closed and not (parts.assistant.replying or parts.queue.waiting)
        if finished and not self._hung_up:
            self._hung_up = True
            parts.emit(outputs.HungUp())

    def _next_wake(self) -> float:
        parts = self._parts
        return min(
            self._silence_deadline(),
            parts.assistant.next_wake(),
            parts.queue.next_wake(),
            parts.tools.next_wake(),
            parts.idle.deadline(),
            parts.keypad.deadline,
        )

    def _send_what_is_due(self) -> None:
        parts = self._parts
        parts.queue.side.advance()
        response = parts.assistant.open
        was_silent = response is not None and not response.playback.sent_s
        tool_calls = parts.assistant.advance()
        if response is None:
            return
        now = parts.context.now()
        began = was_silent and response.playback.sent_s
        if began and (stages := parts.timer.first_audio(response, now)):
            parts.emit(outputs.TurnTiming(response.id, stages))
        for tool_call in tool_calls:
            parts.tools.called(tool_call.call_id)
            parts.timer.tool_called(response, now)

    def _take_transcripts(self) -> bool:
        parts = self._parts
        finished = parts.listener.transcribe(over_reply=parts.assistant.replying)
        for utterance in finished:
            caller_items.complete_turn(parts.context, utterance)
            if utterance.text:
                parts.idle.caller_spoke()
            if utterance.failure and not utterance.text:
                parts.queue.turn_was_lost(utterance.item_id)
        return bool(finished)

    def _take_keys(self) -> bool:
        parts = self._parts
        if text := parts.keypad.take():
            item = Item(new_id("item"), "user", text)
            obey(parts, commands.AddItem(item, respond=True), self._carry_out)
        return text is not None

    def _watch_deadlines(self) -> bool:
        parts = self._parts
        attached = parts.assistant.attached
        talking = parts.assistant.replying or parts.queue.waiting or parts.caller_has_floor()
        if parts.tools.watch(quiet=attached and not talking):
            if not parts.tools.pending:
                parts.timer.tools_answered(parts.context.now())
            return True
        idle = attached and parts.queue.may_reply and not self.busy
        position_s = parts.listener.position_s
        if (start_s := parts.idle.watch(idle, position_s)) is None:
            return False
        if parts.idle.gives_up:
            parts.queue.close(goodbye=None)
            return True
        caller_items.commit_silence(parts.context, start_s, position_s)
        # The silent turn tells an LLM to ask after the caller. A native model reads no prompt, so
        # the voice speaks a fixed question for it.
        reads_prompt = parts.context.stages.duplex.capabilities.reads_prompt
        parts.queue.add_pending_reply(say=None if reads_prompt else _STILL_THERE)
        return True

    # The duplex model.

    def _floor(self) -> Floor:
        parts = self._parts
        utterance = parts.listener.utterance
        return replace(
            parts.assistant.floor(),
            answer_due=parts.queue.awaits_model,
            unanswered=parts.queue.unanswered(),
            cut_by_caller=utterance is not None and utterance.interrupted_reply,
            may_draft=parts.context.stages.settings.drafts and parts.queue.may_reply,
        )

    def _step(self, audio: Samples, injected: bool = False) -> bool:
        parts = self._parts
        submitted = parts.context.now()
        parts.note_overlap()
        step = parts.model.step(Unit(audio, parts.listener.heard(), self._floor(), injected))
        if injected:
            # This comes first, so that a decision which ends the reply can clear the chain.
            parts.chain.silence_accepted(submitted)
        if step:
            self._carry_out(step)
        return step is not None

    def _carry_out(self, step: Step) -> None:
        if step.decisions:
            names = tuple(decision.name.lower() for decision in step.decisions)
            self._parts.emit(outputs.TurnDecided(step.reason, names))
        for decision in step.decisions:
            self._apply(decision, step.reason)

    def _apply(self, decision: Decision, reason: str) -> None:
        parts = self._parts
        assistant = parts.assistant
        utterance = parts.listener.utterance
        match decision:
            case Decision.LISTEN:
                parts.listener.announce()
                if not assistant.replying:
                    parts.emit(outputs.Listening(reason, assistant.replies_cut))
            case Decision.DRAFT if utterance and self._floor().may_draft:
                assistant.draft(
                    Item(utterance.item_id, "user", utterance.text, over=utterance.over)
                )
            case Decision.WITHDRAW:
                assistant.drafts.withdraw()
            case Decision.END_TURN:
                parts.input.turn_detected(parts.end_turn(parts.context.config.answers_turns))
            case Decision.DISMISS:
                parts.listener.discard()
            case Decision.SPEAK:
                parts.queue.answer()
            case Decision.PICK_UP:
                parts.timer.forget()
                parts.queue.pick_up()
            case Decision.CANCEL_QUEUED:
                parts.queue.cancel_queued()
                parts.tools.skip_phrase()
            case Decision.STAY_SILENT:
                parts.timer.forget()
                parts.queue.decline()
                assistant.drafts.withdraw()
                parts.emit(outputs.Listening(reason, assistant.replies_cut))
            case Decision.HOLD:
                assistant.hold(True, reason)
                if utterance:
                    parts.emit(outputs.Measured("stop", assistant.silent_at() - utterance.began_at))
            case Decision.RESUME:
                assistant.hold(False, reason)
            case Decision.TAKE_BACK:
                assistant.take_back()
            case Decision.YIELD:
                parts.listener.interrupt()
                assistant.give_way(reason)
                parts.chain.clear()

    def _silence_deadline(self) -> float:
        parts = self._parts
        return parts.chain.deadline(parts.context.now()) if parts.model.wants_silence else math.inf

    def _feed_silence(self) -> None:
        parts = self._parts
        deadline = self._silence_deadline()
        if (lateness := parts.context.now() - deadline) < 0:
            return
        period_s = parts.context.stages.duplex.capabilities.period_s
        parts.emit(outputs.Measured("continuation_lateness", lateness))
        # The caller's last sounds may still be in the front end, unless a thread is using it.
        tail = silence() if self._submitting.locked() else parts.front_end.drain()
        parts.listener.hear_silence(period_s, tail)
        self._step(silence(round(period_s * INPUT_RATE)), injected=True)

    # Audio.

    def _hear(self, frames: list[ScoredFrame], chunk_s: float, arrived: float) -> bool:
        """Returns whether anything has happened, which in a quiet moment it has not."""
        parts = self._parts
        parts.input.audio_arrived()
        parts.emit(outputs.Measured("input_lag", parts.context.now() - arrived))
        decided = False
        unstepped = []
        for index, frame in enumerate(frames, 1):
            captured_at = arrived - (len(frames) - index) * FRAME_S
            parts.listener.hear(frame, captured_at, parts.assistant.replying)
            unstepped.append(frame.audio)
            # Until a voice begins there is nothing to decide frame by frame.
            if parts.listener.utterance is None and index < len(frames):
                continue
            audio = np.concatenate(unstepped)
            unstepped = []
            for _ in range(_MOST_ROUNDS):
                if not self._step(audio):
                    break
                decided = True
                audio = silence()
        parts.chain.input_accepted(arrived, chunk_s, parts.model.buffered_s)
        return decided or (bool(frames) and parts.listener.utterance is not None)
