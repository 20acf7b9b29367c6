"""Produces one reply in the background: model, then voice, only a little ahead of playback."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial

import anyio

from antiphon.engine.compute import Due
from antiphon.engine.config import ReplySettings
from antiphon.engine.duplex.base import ReplyPart
from antiphon.engine.jobs import Failure, Jobs
from antiphon.engine.llm.base import ToolCall, Usage
from antiphon.engine.runtime.urgency import CALLER_WAITS_S, PLAYBACK_MARGIN_S
from antiphon.engine.session.speaking.playback import Playback
from antiphon.engine.tts.speech import Speech, SpeechChunk

Source = Callable[[Due], AsyncGenerator[ReplyPart]]

# Seconds of audio kept ready. More would only be thrown away at an interruption.
_AHEAD_S, _DRAFT_AHEAD_S = 2.5, 0.8


class Reply:
    """Starts as a draft, which nobody sees until the responder opens a response for it."""

    def __init__(
        self,
        source: Source,
        settings: ReplySettings,
        speech: Speech | None,
        jobs: Jobs,
        lead_s: float,
    ) -> None:
        """Without `speech`, the source brings its own audio."""
        self.settings = settings
        self.playback = Playback(lead_s)
        self.text = ""
        """All that the model has written, spoken yet or not."""
        self.calls: list[ToolCall] = []
        self.usage = Usage()
        self.failure: Failure | None = None
        self.written = False
        """No more text is to come, though the voice may not have got through it."""
        self.finished = self.released = self.was_draft = False
        self.ready_at: float | None = None
        self.voice_s = 0.0
        """Time that the voice took over its first audio."""
        self._jobs, self._clock = jobs, jobs.clock
        self.began_at = self._text_at = self._clock.now()
        self._room = anyio.Event()
        work = partial(self._produce, source, speech)
        self._job = jobs.start("llm", work, self._finish, self._finish, timed=False)

    def cancel(self) -> None:
        self._job.cancel()

    def ask_for_more(self) -> None:
        if self._has_room():
            self._room.set()

    def _has_room(self) -> bool:
        return self.playback.queued_s < (_AHEAD_S if self.released else _DRAFT_AHEAD_S)

    def _due(self) -> float:
        if self.ready_at is None:
            return self.began_at + CALLER_WAITS_S
        now = self._clock.now()
        return now + self.playback.remaining_s(now) - PLAYBACK_MARGIN_S

    async def _produce(self, source: Source, speech: Speech | None) -> None:
        async with aclosing(source(self._due)) as parts, aclosing(self._words(parts)) as words:
            if not self.settings.spoken or speech is None:
                self._job.stage = "llm" if speech else "duplex"
                await self._pull(parts)
            else:
                self._job.stage = "tts"
                async with aclosing(speech.speak(words, self.settings.speech, self._due)) as chunks:
                    await self._pull(chunks)

    async def _words(self, parts: AsyncGenerator[ReplyPart]) -> AsyncGenerator[str]:
        while True:
            self._job.stage = "llm"
            part = await anext(parts, None)
            self._job.stage, self._text_at = "tts", self._clock.now()
            if part is None:
                await self._job.post(self._end_text)
                return
            await self._job.post(partial(self._take, part))
            if isinstance(part, str):
                yield part

    async def _pull(self, parts: AsyncGenerator[ReplyPart]) -> None:
        while (part := await self._jobs.within_deadline(anext(parts, None))) is not None:
            # Set by the session's task once it has seen this part and wants another.
            room = anyio.Event()
            await self._job.post(partial(self._take, part, room))
            await room.wait()

    def _take(self, part: ReplyPart, room: anyio.Event | None = None) -> None:
        self._room = room or self._room
        match part:
            case str():
                self.text += part
            case ToolCall():
                self.calls.append(part)
            case Usage():
                self.usage = part
            case SpeechChunk() if self.settings.spoken:
                self.playback.add(part)
        if self.ready_at is None and (
            self.playback.queued_s if self.settings.spoken else self.text
        ):
            self.ready_at = self._clock.now()
            self.voice_s = self.ready_at - self._text_at

    def _end_text(self) -> None:
        self.written = True

    def _finish(self, failure: Failure | None) -> None:
        self.failure, self.finished, self.playback.complete = failure, True, True
        self.ready_at = self.ready_at or self._clock.now()
