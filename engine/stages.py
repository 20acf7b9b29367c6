"""The loaded models that all sessions share, and the operator's rules for using them."""

from dataclasses import dataclass, field
from typing import Self

from antiphon.engine.asr.base import Recognizer
from antiphon.engine.audio.vad import Vad
from antiphon.engine.compute import Compute
from antiphon.engine.compute.load import Load
from antiphon.engine.duplex.base import DuplexModel
from antiphon.engine.runtime.health import StageHealth
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.speech import SpeechChunk, SpeechOptions, TextToSpeech


@dataclass(frozen=True)
class Limits:
    stage_timeout_s: float = 20
    longest_reply_s: float = 300
    backlog_s: float = 30
    """Audio that may wait for a stage before the sender is made to wait too."""
    drafts: bool = True
    """Whether a reply may be started in a pause, before the turn is known to be over."""
    tool_timeout_s: float = 30
    holding_phrase: str = ""

    @classmethod
    def of(cls, settings: EngineSettings) -> Self:
        return cls(
            settings.stage_timeout_s,
            settings.max_reply_s,
            drafts=settings.drafts,
            tool_timeout_s=settings.tool_timeout_s,
            holding_phrase=settings.holding_phrase,
        )


async def voice_apology(speaker: TextToSpeech, text: str) -> tuple[SpeechChunk, ...]:
    """Done at start-up, because the stage to apologize for may be the voice itself."""
    if not text.strip():
        return ()
    return tuple([chunk async for chunk in speaker.speak(text.strip(), SpeechOptions())])


@dataclass(frozen=True)
class Stages:
    compute: Compute
    vad: Vad
    recognizer: Recognizer
    duplex: DuplexModel
    speaker: TextToSpeech
    model_names: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
    apology: tuple[SpeechChunk, ...] = ()
    """What a caller hears when a stage fails."""
    health: StageHealth = field(default_factory=StageHealth)
    load: Load = field(default_factory=Load)
