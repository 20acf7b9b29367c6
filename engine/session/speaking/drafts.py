"""A reply begun in the caller's pause, which nobody sees unless the turn really ends there."""

from functools import partial

from antiphon.engine.config import ReplySettings
from antiphon.engine.duplex.base import DuplexSession
from antiphon.engine.llm.base import Message
from antiphon.engine.session import outputs
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.speaking.generation import Generation, Origin


class Drafts:
    """Keeps at most one draft, and hands it over only if its prompt is still the right one."""

    def __init__(self, context: SessionContext, model: DuplexSession) -> None:
        self.current: Generation | None = None
        self._context = context
        self._model = model
        self._prompt: tuple[Message, ...] = ()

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
