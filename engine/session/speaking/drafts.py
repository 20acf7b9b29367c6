"""A reply begun in the caller's pause, which nobody sees unless the turn really ends there."""

from contextlib import suppress
from functools import partial

from antiphon.engine.compute.priority import speculatively
from antiphon.engine.config import ReplySettings
from antiphon.engine.duplex.base import DuplexSession, Guesser
from antiphon.engine.errors import InvalidInput, StageError
from antiphon.engine.jobs import Job
from antiphon.engine.llm.base import Message
from antiphon.engine.session import outputs
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.speaking.generation import Generation, Origin
from antiphon.engine.tts.speaker import Speaker


class Drafts:
    """Keeps at most one draft, and hands it over only if its prompt is still the right one."""

    def __init__(self, context: SessionContext, model: DuplexSession) -> None:
        self.current: Generation | None = None
        self._context = context
        self._model = model
        self._prompt: tuple[Message, ...] = ()
        self._guesser = model if isinstance(model, Guesser) else None
        self._rehearsed = ""
        self._rehearsal: Job | None = None

    def advance(self) -> None:
        if self.current:
            self.current.ask_for_more()
        if self._guesser and self._guesser.guess != self._rehearsed:
            self._rehearsed = self._guesser.guess
            self._rehearse(self._rehearsed)

    def _rehearse(self, guess: str) -> None:
        """Has the voice work ahead on how the reply will probably begin, in spare time."""
        context = self._context
        speaker, settings = context.stages.speaker, context.stages.settings
        if self._rehearsal:
            self._rehearsal.cancel()
        # An endpoint may charge for each guess.
        wanted = settings.drafts and context.config.reply.spoken and not settings.tts_url
        if guess and wanted and isinstance(speaker, Speaker):
            options = context.speech_options(context.config.reply)

            async def rehearse() -> None:
                # If the voice is failing, the real reply will say so.
                with suppress(StageError, InvalidInput):
                    await speaker.rehearse(guess, options, speculatively)

            self._rehearsal = context.jobs.start("tts", rehearse, timed=False)

    def start(self, prompt: tuple[Message, ...], origin: Origin) -> None:
        self.withdraw()
        settings = self._context.config.reply
        request = settings.request(prompt, language=self._context.language)
        source = partial(self._model.reply, request)
        self.current = Generation(self._context, source, settings, origin)
        self._prompt = prompt
        self._context.emit(outputs.DraftChanged("started"))

    def take(self, prompt: tuple[Message, ...], settings: ReplySettings) -> Generation | None:
        """Hands the draft over if it is exactly the reply that is now wanted."""
        draft = self.current
        if draft is None or draft.settings != settings or self._prompt != prompt:
            return None
        self.current = None
        self._context.emit(outputs.DraftChanged("used"))
        return draft

    def withdraw(self) -> None:
        if self.current:
            self.current.cancel()
            self.current = None
            self._context.emit(outputs.DraftChanged("withdrawn"))
