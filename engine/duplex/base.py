"""The duplex model interface.

The runner steps a model on all audio, frame by frame during speech, and after every stage result.
The model decides when to listen and when to speak. Responses, playback and history stay with the
runner.
"""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from antiphon.engine.compute import Due
from antiphon.engine.config import SessionConfig
from antiphon.engine.jobs import Jobs
from antiphon.engine.llm.base import ChatPart, ChatRequest, Message
from antiphon.engine.tts.speech import SpeechChunk
from antiphon.engine.turns.signals import Decision, Floor, Heard, OnInterruption, Step, Unit

__all__ = [
    "Capabilities",
    "Decision",
    "DuplexModel",
    "DuplexSession",
    "Floor",
    "Heard",
    "OnInterruption",
    "ReplyPart",
    "SideWriter",
    "Step",
    "Unit",
]

ReplyPart = ChatPart | SpeechChunk
WriteReply = Callable[[ChatRequest, Due], AsyncGenerator[ReplyPart]]


@dataclass(frozen=True)
class Capabilities:
    period_s: float
    """The length of a unit, which paces the silence fed in when the client sends nothing."""
    own_audio: bool = False
    rewind: bool = True
    """Whether the model forgets the part of a reply that was never heard."""
    tools: bool = False
    reads_prompt: bool = True
    """Whether `reply` follows the request's instructions and messages."""
    confirms: bool = False
    """Whether it holds back the call of a tool marked `confirm` until the caller has agreed."""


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


@runtime_checkable
class SideWriter(Protocol):
    """Optional for a DuplexSession. Without it, text outside the conversation takes the floor."""

    def side_reply(self, request: ChatRequest, due: Due) -> AsyncGenerator[ReplyPart]:
        """Like `reply`, but it may run beside any other reply, and leaves no trace."""


@runtime_checkable
class LazyHistory(Protocol):
    """Optional for a DuplexSession, in place of `remember`. Not part of the public interface."""

    def remember_lazily(self, history: Callable[[], tuple[Message, ...]]) -> None:
        """`history` builds the messages as they are now. Any thread may call it, at any time."""


@runtime_checkable
class Guesser(Protocol):
    """Optional for a DuplexSession. Not part of the public interface."""

    @property
    def guess(self) -> str:
        """How the reply to the caller's words so far would begin."""


class DuplexModel(Protocol):
    @property
    def capabilities(self) -> Capabilities: ...

    def open(self, jobs: Jobs, config: SessionConfig) -> DuplexSession:
        """Whatever the session holds belongs in one of `jobs`, which all end with the call."""
