"""Produces one reply in the background: model, then voice, only a little ahead of playback."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from enum import Enum, auto
from functools import partial

import anyio

from antiphon.engine.compute import Due
from antiphon.engine.compute.priority import (
    Priority,
    RankedDue,
    Urgency,
    ahead_of_playback,
    caller_waits,
    when_idle,
)
from antiphon.engine.config import ReplySettings
from antiphon.engine.duplex.base import ReplyPart
from antiphon.engine.errors import StageError
from antiphon.engine.jobs import Failure, Job
from antiphon.engine.llm.base import FormState, ToolCall, Usage
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.speaking.playback import Playback
from antiphon.engine.tts.speech import SpeechChunk, SpeechOptions

ReplyParts = AsyncGenerator[ReplyPart]
Source = Callable[[Due], ReplyParts]
_Written = asyncio.Queue[str | Exception | None]
"""Text on its way from the model to the voice. An error or None ends it."""

# Seconds of audio kept ready. More would only be thrown away at an interruption.
_AHEAD_S = 2.5
_DRAFT_AHEAD_S = 0.8
# With tools, the model may write this many tokens ahead of the voice, so a call is found early.
_TOKENS_AHEAD = 120
_CHARACTER_S = 0.06
_SLOW_REPLY_S = 2.0
"""The holding phrase waits at least this long for the model, or it would open every reply."""
# These end the reply of a model that loops. The second is for a loop on emoji or punctuation,
# which makes no audio and so would never reach the limit on a reply's duration.
_MOST_CHARACTERS = 65_536
_MOST_UNSPOKEN_CHARACTERS = 1_000


class Origin(Enum):
    """Where a reply's words and sound come from."""

    LLM = auto()
    NATIVE_MODEL = auto()
    """The source brings its own audio."""
    GIVEN_TEXT = auto()
    """The voice speaks text that no model writes."""
    READY_MADE = auto()
    """The source replays speech that was made earlier."""
    SIDE = auto()
    """Text from the LLM that no caller is waiting to hear."""


class Progress(Enum):
    WRITING = auto()
    VOICING = auto()
    """All the text is there, but the voice has not got through it."""
    FINISHED = auto()


_STAGE_TO_BLAME = {Origin.NATIVE_MODEL: "duplex", Origin.GIVEN_TEXT: "tts"}


class Generation:
    """Makes one reply's text, tool calls and audio in a job, and keeps them until they are sent.

    It starts unseen, as a draft does. A `Response` calls `publish` and takes what is ready. The
    async methods run in the job, and change nothing here except by posting to the session's task.
    """

    def __init__(
        self, context: SessionContext, source: Source, settings: ReplySettings, origin: Origin
    ) -> None:
        self.settings = settings
        self.origin = origin
        self.playback = Playback(context.config.lead_s)
        self.progress = Progress.VOICING if origin is Origin.GIVEN_TEXT else Progress.WRITING
        self.text = ""
        """All that the model has written, spoken yet or not."""
        self.tool_calls: list[ToolCall] = []
        """The tool calls that have not gone to the client yet."""
        self.form: FormState | None = None
        """News of the open form that has not gone to the client yet."""
        self.usage = Usage()
        self.failure: Failure | None = None
        self.began_at = context.now()
        self.ready_at: float | None = None
        """When the first audio, or the first text of an unspoken reply, was ready to send."""
        self.voice_s = 0.0
        """Time that the voice took over its first audio."""
        self._context = context
        self._stage = _STAGE_TO_BLAME.get(origin, "llm")
        self._published = False
        self._first_due = caller_waits(context.jobs.clock.now)
        self._text_taken_at = self.began_at
        self._room = anyio.Event()
        self._tokens_wanted = anyio.Semaphore(0)
        self._writes_ahead = False
        self._holding_job: Job | None = None
        work = partial(self._produce, source)
        self._job = context.jobs.start(self._stage, work, self._finish, self._finish, timed=False)

    def publish(self) -> None:
        self._published = True
        # The time that a draft spent behind other callers' answers must not count as a long wait.
        self._first_due = caller_waits(self._context.jobs.clock.now)
        if self.origin is Origin.LLM and self.settings.spoken and self._context.holding_phrase:
            self._holding_job = self._context.jobs.start(
                "tts", self._voice_holding_phrase, self._hold_the_line, timed=False
            )

    def cancel(self) -> None:
        self._job.cancel()
        if self._holding_job:
            self._holding_job.cancel()

    def take_tool_calls(self) -> list[ToolCall]:
        tool_calls = self.tool_calls
        self.tool_calls = []
        return tool_calls

    def ask_for_more(self) -> None:
        if self.playback.queued_s < (_AHEAD_S if self._published else _DRAFT_AHEAD_S):
            self._room.set()
        # Writing ahead starts after the first audio, which it would otherwise delay.
        audible = self._published and self.ready_at is not None
        if audible and self.settings.tools and not self._writes_ahead:
            self._writes_ahead = True
            for _ in range(_TOKENS_AHEAD):
                self._tokens_wanted.release()

    # In the job.

    @property
    def _speech(self) -> SpeechOptions:
        return self._context.speech_options(self.settings)

    def _urgency(self) -> Urgency:
        now = self._context.now()
        if self.origin is Origin.SIDE:
            return when_idle.urgency()
        if self.ready_at is None:
            priority, deadline = self._first_due.urgency()
        elif self.settings.spoken:
            priority, deadline = ahead_of_playback(now, self.playback.remaining_s(now))
        else:
            # Text is needed no faster than it could be read aloud, and has no audio to run dry.
            unread_s = self.ready_at + len(self.text) * _CHARACTER_S - now
            priority, deadline = max(ahead_of_playback(now, unread_s), (Priority.ANSWER, now))
        return Urgency(priority if self._published else max(priority, Priority.DRAFT), deadline)

    async def _produce(self, source: Source) -> None:
        if not self.settings.spoken or self.origin in (Origin.NATIVE_MODEL, Origin.READY_MADE):
            async with aclosing(self._parts(source)) as parts:
                await self._pull(parts)
            return
        written: _Written = asyncio.Queue()
        speak = self._context.stages.speaker.speak
        # The model has a job of its own, so that it can write on while the voice is busy.
        writer = self._context.jobs.start(
            self._stage, partial(self._write, source, written), timed=False
        )
        self._job.stage = "tts"
        try:
            async with (
                aclosing(self._text_for_voice(written)) as text,
                aclosing(speak(text, self._speech, RankedDue(self._urgency))) as chunks,
            ):
                await self._pull(chunks)
        finally:
            writer.cancel()

    async def _voice_holding_phrase(self) -> list[SpeechChunk]:
        context = self._context
        await anyio.sleep(max(_SLOW_REPLY_S, context.config.holding_after_s))
        if self.ready_at is not None:
            return []
        due = caller_waits(context.jobs.clock.now)
        chunks = context.stages.speaker.speak(context.holding_phrase, self._speech, due)
        return [chunk async for chunk in chunks]

    async def _parts(self, source: Source) -> AsyncGenerator[ReplyPart]:
        """Passes the model's parts on, up to a limit. A reply with no word or tool call fails."""
        empty = self.origin in (Origin.LLM, Origin.SIDE)
        characters_left = _MOST_CHARACTERS
        async with aclosing(source(RankedDue(self._urgency))) as parts:
            async for part in parts:
                if isinstance(part, str) and self.origin is not Origin.NATIVE_MODEL:
                    if len(part) > characters_left:
                        yield part[:characters_left]
                        yield Usage(hit_limit=True)
                        return
                    characters_left -= len(part)
                if isinstance(part, Usage):
                    # A client that sets a limit of its own expects a reply to be cut by it.
                    empty = empty and not (part.hit_limit and self.settings.max_tokens)
                elif part.strip() if isinstance(part, str) else not isinstance(part, FormState):
                    empty = False
                yield part
        if empty:
            raise StageError("the model's reply was empty")

    async def _write(self, source: Source, written: _Written) -> None:
        """Moves text from the model to `written`, one token for each that has been asked for.

        An error is queued behind the text, so the voice first speaks what came before it.
        """
        try:
            async with aclosing(self._parts(source)) as parts:
                await self._tokens_wanted.acquire()
                async for part in parts:
                    await self._job.post(partial(self._take, part))
                    if isinstance(part, str):
                        written.put_nowait(part)
                        await self._tokens_wanted.acquire()
            await self._job.post(self._end_text)
            written.put_nowait(None)
        except Exception as error:
            written.put_nowait(error)

    async def _text_for_voice(self, written: _Written) -> AsyncGenerator[str]:
        while True:
            # While the voice waits for text, an error or a timeout is the writer's.
            self._job.stage = self._stage
            self._tokens_wanted.release()
            piece = await written.get()
            if isinstance(piece, Exception):
                try:
                    raise piece
                finally:
                    # The error's traceback holds this frame, which must not hold the error.
                    del piece
            self._job.stage = "tts"
            await self._job.post(partial(self._voice_took_text, self._context.now()))
            if piece is None:
                return
            yield piece

    async def _pull(self, parts: AsyncGenerator[ReplyPart]) -> None:
        context = self._context
        unspoken = 0
        sounded_at = context.now()
        while (part := await context.jobs.within_deadline(anext(parts, None))) is not None:
            # The session's task sets this once it has seen the part and wants another.
            room = anyio.Event()
            await self._job.post(partial(self._take, part, room))
            await room.wait()
            if self.origin is Origin.LLM and isinstance(part, SpeechChunk) and not len(part.audio):
                unspoken += sum(len(word.text) for word in part.words)
                overdue = context.now() - sounded_at > context.stages.settings.stage_timeout_s
                if overdue or unspoken > _MOST_UNSPOKEN_CHARACTERS:
                    self._job.stage = self._stage
                    raise StageError("the model went on writing with nothing to say")
            else:
                unspoken = 0
                sounded_at = context.now()

    # In the session's task.

    def _take(self, part: ReplyPart, room: anyio.Event | None = None) -> None:
        self._room = room or self._room
        match part:
            case str():
                self.text += part
            case ToolCall():
                self.tool_calls.append(part)
            case FormState():
                self.form = part
            case Usage():
                self.usage = part
            case SpeechChunk() if self.settings.spoken:
                self.playback.add(part)
        has_output = self.playback.queued_s if self.settings.spoken else self.text
        if self.ready_at is None and has_output:
            self.ready_at = self._context.now()
            self.voice_s = self.ready_at - self._text_taken_at

    def _hold_the_line(self, chunks: list[SpeechChunk]) -> None:
        """Only one response may be open, so the phrase plays within this one, as no word of it."""
        if chunks and self.ready_at is None and not self.playback.words:
            self.ready_at = self._context.now()
            for chunk in chunks:
                self.playback.add_lead_in(chunk.audio)

    def _voice_took_text(self, at: float) -> None:
        self._text_taken_at = at

    def _end_text(self) -> None:
        self.progress = Progress.VOICING

    def _finish(self, failure: Failure | None) -> None:
        self.failure = failure
        self.progress = Progress.FINISHED
        self.ready_at = self.ready_at or self._context.now()
        if failure:
            self.tool_calls.clear()
            self._apologize()
        elif self.origin is not Origin.READY_MADE:
            health = self._context.stages.health
            if self.origin is not Origin.GIVEN_TEXT:
                health.worked(self._stage)
            if self.playback.words and self.origin is not Origin.NATIVE_MODEL:
                health.worked("tts")
        self.playback.finish()

    def _apologize(self) -> None:
        """Adds the apology to the failed reply itself, so a request still gets one response."""
        if not (self.settings.spoken and self._context.stages.apology):
            return
        offset_s = self.playback.sent_s + self.playback.queued_s - self.playback.lead_in_s
        space = " " if self.playback.words else ""
        for chunk in self._context.stages.apology:
            words = []
            for word in chunk.words:
                start_s = word.start_s + offset_s
                end_s = word.end_s + offset_s
                words.append(replace(word, text=space + word.text, start_s=start_s, end_s=end_s))
                space = ""
            self.playback.add(SpeechChunk(chunk.audio, tuple(words)))
        self.text = "".join(word.text for word in self.playback.words)
        self.playback.send_early()
