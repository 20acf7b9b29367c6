"""The duplex model interface.

The runner steps a model on all audio, frame by frame during speech, and after every stage result.
The model decides when to listen and when to speak. Responses, playback and history stay with the
runner.
"""

import math
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.compute import Due
from antiphon.engine.config import SessionConfig
from antiphon.engine.jobs import Jobs
from antiphon.engine.llm.base import ChatRequest, Message, ToolCall, Usage
from antiphon.engine.tts.speech import SpeechChunk

ReplyPart = str | SpeechChunk | ToolCall | Usage


@dataclass(frozen=True)
class Capabilities:
    period_s: float
    """The length of a unit, which paces the silence fed in when the client sends nothing."""
    own_audio: bool = False
    rewind: bool = True
    """Whether the model forgets the part of a reply that was never heard."""
    tools: bool = False


@dataclass(frozen=True)
class Heard:
    """The caller's open utterance."""

    speaking: bool
    quiet_s: float
    length_s: float
    read_s: float
    """How much of it the recognizer has been through."""
    text: str
    confidence: float
    settled: bool
    """`text` covers every sound so far."""
    recent_audio: Callable[[], Samples]


class OnInterruption(Enum):
    YIELD = auto()
    SPEAK_ON = auto()
    """The turn is taken, and it is up to the client to cancel the reply."""
    DEFER = auto()
    """The turn waits for the reply to end."""


@dataclass(frozen=True)
class Floor:
    """The assistant's side of the call."""

    replying: bool = False
    """A response is open, or its audio is still playing."""
    on_interruption: OnInterruption = OnInterruption.YIELD
    question_ends_in_s: float = math.inf
    """How much is left to play of a reply that ends in a question."""
    may_echo: str = ""
    """The assistant's latest words, if the microphone may be hearing them."""
    writing: bool = False
    """The model is at work on a reply or a draft."""
    draft_ready: bool = False
    answer_due: bool = False
    unanswered: str | None = None
    """The words of the turn that is due an answer, once they are known."""
    can_pick_up: bool = False


@dataclass(frozen=True)
class Unit:
    audio: Samples
    """At 16 kHz. Empty when the step only brings news from a stage."""
    heard: Heard | None
    floor: Floor
    injected: bool = False
    """One period of silence that the runner made, and the client never sent."""


class Decision(Enum):
    LISTEN = auto()
    """The caller has the floor."""
    DRAFT = auto()
    """Start a reply that nobody sees yet."""
    WITHDRAW = auto()
    END_TURN = auto()
    DISMISS = auto()
    """The utterance was no turn."""
    SPEAK = auto()
    PICK_UP = auto()
    """Go on with the reply that was interrupted."""
    STAY_SILENT = auto()
    HOLD = auto()
    RESUME = auto()
    YIELD = auto()


@dataclass(frozen=True)
class Step:
    reason: str
    decisions: tuple[Decision, ...] = ()


class DuplexSession(Protocol):
    """One conversation's state. Its plain methods run in the session's task and never block."""

    @property
    def wants_silence(self) -> bool:
        """Whether time must go on for the model even if the client sends nothing."""

    @property
    def buffered_s(self) -> float:
        """Audio that waits for the rest of its unit."""

    @property
    def backlog_s(self) -> float:
        """Audio in whole units that the model has yet to get through."""

    def configure(self, config: SessionConfig) -> None: ...

    def remember(self, history: tuple[Message, ...]) -> None:
        """Called whenever an item is added, removed or cut to what was heard."""

    def add_text(self, text: str) -> None:
        """The caller typed this. It is in the history too, for models that read that."""

    def step(self, unit: Unit) -> Step | None:
        """None means carry on. Otherwise the runner acts, and steps again with no audio."""

    def reply(self, request: ChatRequest, due: Due) -> AsyncGenerator[ReplyPart]: ...

    def interrupt(self) -> None:
        """The reply was cut short."""


class DuplexModel(Protocol):
    @property
    def capabilities(self) -> Capabilities: ...

    def open(self, jobs: Jobs, config: SessionConfig) -> DuplexSession:
        """Whatever the session holds belongs in one of `jobs`, which all end with the call."""
