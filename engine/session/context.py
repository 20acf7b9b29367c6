"""What all the parts of one session share."""

from dataclasses import dataclass, replace

from antiphon.engine.config import ReplySettings, SessionConfig
from antiphon.engine.jobs import Jobs
from antiphon.engine.language.codes import language_code
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.language.words import words_of
from antiphon.engine.session.history.conversation import Conversation
from antiphon.engine.session.outputs import Emit
from antiphon.engine.stages import Stages
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.turns.cues import asks_openly


@dataclass
class SessionContext:
    """The parts read `config` here each time, so an update reaches them all at once."""

    stages: Stages
    config: SessionConfig
    conversation: Conversation
    jobs: Jobs
    emit: Emit
    detected_language: str | None = None
    """The language in which the caller last said a few words in a row. The listener sets it."""

    @property
    def language(self) -> str | None:
        """The call's language, as far as it is known."""
        possible = self.config.transcription.possible_languages
        if not (possible and self.detected_language):
            return self.detected_language or next(iter(possible), None)
        # The session's own spelling may name a region, which chooses among voices.
        detected = language_code(self.detected_language)
        return next((each for each in possible if language_code(each) == detected), possible[0])

    @property
    def awaits_yes_or_no(self) -> bool:
        asked = words_of(self.conversation.open_question)
        return bool(asked) and not asks_openly(asked, lexicon_for(self.language))

    @property
    def holding_phrase(self) -> str:
        own = self.config.holding_phrase
        return (self.stages.settings.holding_phrase if own is None else own).strip()

    def speech_options(self, settings: ReplySettings) -> SpeechOptions:
        return replace(settings.speech, language=settings.speech.language or self.language)

    def now(self) -> float:
        return self.jobs.clock.now()
