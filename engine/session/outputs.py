"""What a session reports, in the order in which it happens."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.jobs import Failure
from antiphon.engine.llm.base import Usage
from antiphon.engine.session.history.items import Item
from antiphon.engine.tts.speech import Word

Outcome = Literal["completed", "interrupted", "cancelled", "too_long", "failed"]
OverlapAction = Literal["hold", "resume", "yield"]


@dataclass(frozen=True)
class SpeechStarted:
    item_id: str
    at_s: float
    """The position in the audio that the client has sent."""


@dataclass(frozen=True)
class SpeechStopped:
    item_id: str
    at_s: float
    """The end of the voice, plus the pause that showed that it had ended."""
    voice_end_s: float


@dataclass(frozen=True)
class SilenceTimedOut:
    item_id: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Committed:
    item_id: str
    previous_id: str | None


@dataclass(frozen=True)
class TranscriptDelta:
    item_id: str
    text: str


@dataclass(frozen=True)
class Transcribed:
    item: Item
    failure: Failure | None = None


@dataclass(frozen=True)
class ItemAdded:
    item: Item
    previous_id: str | None


@dataclass(frozen=True)
class ItemDone:
    item: Item
    previous_id: str | None


@dataclass(frozen=True)
class ItemFound:
    item: Item


@dataclass(frozen=True)
class ItemTruncated:
    item: Item
    heard_s: float
    asked: bool
    unheard: str = ""
    """What the model had written beyond the cut."""


@dataclass(frozen=True)
class Acknowledged:
    item: Item
    played_s: float


@dataclass(frozen=True)
class Listening:
    reason: str
    epoch: int
    """How many replies have been cut short so far."""


@dataclass(frozen=True)
class TurnDecided:
    """A row of a turn table was taken."""

    reason: str
    decisions: tuple[str, ...]


@dataclass(frozen=True)
class DraftChanged:
    state: Literal["started", "used", "withdrawn"]


@dataclass(frozen=True)
class OverlapDecided:
    response_id: str
    action: OverlapAction
    reason: str


@dataclass(frozen=True)
class ResponseStarted:
    response_id: str
    spoken: bool
    tag: object


@dataclass(frozen=True)
class OutputStarted:
    """A message or a tool call begins within a response. A tool call may overlap the message."""

    item: Item
    previous_id: str | None
    in_history: bool
    response_id: str


@dataclass(frozen=True)
class AudioDelta:
    audio: Samples
    words: tuple[Word, ...]
    pausing: bool
    """The reply is about to be held, so a resampler must flush the end of this audio now."""
    response_id: str


@dataclass(frozen=True)
class TextDelta:
    text: str
    response_id: str


@dataclass(frozen=True)
class OutputDone:
    item: Item
    previous_id: str | None
    in_history: bool
    response_id: str


@dataclass(frozen=True)
class ResponseDone:
    response_id: str
    outcome: Outcome
    usage: Usage
    failure: Failure | None = None


@dataclass(frozen=True)
class OutputCleared:
    response_id: str
    asked: bool = False


@dataclass(frozen=True)
class TurnTiming:
    """The seconds from the caller's last sound to the reply's first, split by stage."""

    response_id: str
    stages: dict[str, float]


@dataclass(frozen=True)
class Measured:
    name: Literal["stop", "underrun", "continuation_lateness", "input_lag"]
    seconds: float


@dataclass(frozen=True)
class HungUp:
    """The last reply before a hang-up has been played, so the call can end."""


Output = (
    SpeechStarted
    | SpeechStopped
    | SilenceTimedOut
    | Committed
    | TranscriptDelta
    | Transcribed
    | ItemAdded
    | ItemDone
    | ItemFound
    | ItemTruncated
    | Acknowledged
    | Listening
    | TurnDecided
    | DraftChanged
    | OverlapDecided
    | ResponseStarted
    | OutputStarted
    | AudioDelta
    | TextDelta
    | OutputDone
    | ResponseDone
    | OutputCleared
    | TurnTiming
    | Measured
    | HungUp
    | Failure
)
Emit = Callable[[Output], None]
