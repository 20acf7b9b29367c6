"""The loaded models that all sessions share, and the operator's rules for using them."""

from dataclasses import dataclass, field

from antiphon.engine.asr.base import Recognizer
from antiphon.engine.audio.vad import Vad
from antiphon.engine.compute import Compute
from antiphon.engine.compute.load import Load
from antiphon.engine.duplex.base import DuplexModel
from antiphon.engine.runtime.health import StageHealth
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.speech import SpeechChunk, SpeechOptions, TextToSpeech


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
    settings: EngineSettings = field(default_factory=EngineSettings)
    apology: tuple[SpeechChunk, ...] = ()
    """What a caller hears when a stage fails."""
    health: StageHealth = field(default_factory=StageHealth)
    load: Load = field(default_factory=Load)
