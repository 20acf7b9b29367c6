"""The loaded models that all sessions share."""

from dataclasses import dataclass, field

from antiphon.engine.asr.base import Recognizer
from antiphon.engine.audio.vad import Vad
from antiphon.engine.compute import Compute
from antiphon.engine.duplex.base import DuplexModel
from antiphon.engine.tts.speech import Speech


@dataclass(frozen=True)
class Limits:
    stage_timeout_s: float = 20
    longest_reply_s: float = 300
    backlog_s: float = 30
    """Audio that may wait for a stage before the sender is made to wait too."""


@dataclass(frozen=True)
class Stages:
    compute: Compute
    vad: Vad
    recognizer: Recognizer
    duplex: DuplexModel
    speaker: Speech
    model_names: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
