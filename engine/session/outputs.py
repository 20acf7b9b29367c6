"""What a session reports, in the order in which it happens."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.jobs import Failure
from antiphon.engine.llm.base import FormState, Usage
from antiphon.engine.session.history.items import Item
from antiphon.engine.tts.speech import Word

Outcome = Literal["completed", "interrupted", "cancelled", "too_long", "failed"]
OverlapAction = Literal["hold", "resume", "yield"]


class Report:
    """Anything that a session reports, other than a stage's failure."""


@dataclass(frozen=True)
class SpeechStarted(Report):
    item_id: str
    at_s: float
    """The position in the audio that the client has sent."""


@dataclass(frozen=True)
class SpeechStopped(Report):
    item_id: str
    at_s: float
    """The end of the voice, plus the pause that showed that it had ended."""
    voice_end_s: float


@dataclass(frozen=True)
class SilenceTimedOut(Report):
    item_id: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Committed(Report):
    item_id: str
    previous_id: str | None


@dataclass(frozen=True)
class TranscriptDelta(Report):
    item_id: str
    text: str


@dataclass(frozen=True)
class Transcribed(Report):
    item: Item
    failure: Failure | None = None


@dataclass(frozen=True)
class ItemAdded(Report):
    item: Item
    previous_id: str | None


@dataclass(frozen=True)
class ItemDone(Report):
    item: Item
    previous_id: str | None


@dataclass(frozen=True)
class ItemFound(Report):
    item: Item


@dataclass(frozen=True)
class ItemTruncated(Report):
    item: Item
    heard_s: float
    asked: bool
    unheard: str = ""
    """What the model had written beyond the cut."""


@dataclass(frozen=True)
class Acknowledged(Report):
    item: Item
    played_s: float


@dataclass(frozen=True)
class Listening(Report):
    reason: str
    epoch: int
    """How many replies have been cut short so far."""


@dataclass(frozen=True)
class TurnDecided(Report):
    """A row of a turn table was taken."""

    reason: str
    decisions: tuple[str, ...]


@dataclass(frozen=True)
class DraftChanged(Report):
    state: Literal["started", "used", "withdrawn"]


@dataclass(frozen=True)
class OverlapDecided(Report):
    response_id: str
    action: OverlapAction
    reason: str


@dataclass(frozen=True)
class ResponseStarted(Report):
    response_id: str
    spoken: bool
    tag: object


@dataclass(frozen=True)
class OutputStarted(Report):
    """A message or a tool call begins within a response. A tool call may overlap the message."""

    item: Item
    previous_id: str | None
    in_history: bool
    response_id: str


@dataclass(frozen=True)
class AudioDelta(Report):
    audio: Samples
    words: tuple[Word, ...]
    pausing: bool
    """The reply is about to be held, so a resampler must flush the end of this audio now."""
    response_id: str


@dataclass(frozen=True)
class TextDelta(Report):
    text: str
    response_id: str


@dataclass(frozen=True)
class FormUpdated(Report):
    form: FormState
    response_id: str


@dataclass(frozen=True)
class OutputDone(Report):
    item: Item
    previous_id: str | None
    in_history: bool
    response_id: str


@dataclass(frozen=True)
class ResponseDone(Report):
    response_id: str
    outcome: Outcome
    usage: Usage
    failure: Failure | None = None


@dataclass(frozen=True)
class OutputCleared(Report):
    response_id: str
    asked: bool = False


@dataclass(frozen=True)
class TurnTiming(Report):
    """The seconds from the caller's last sound to the reply's first, split by stage."""

    response_id: str
    stages: dict[str, float]


@dataclass(frozen=True)
class Measured(Report):
    name: Literal["stop", "underrun", "continuation_lateness", "input_lag"]
    seconds: float


@dataclass(frozen=True)
class HungUp(Report):
    """The last reply before a hang-up has been played, so the call can end."""


Output = Report | Failure
Emit = Callable[[Output], None]
