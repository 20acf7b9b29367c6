"""The connection of one telephone call, in terms that SIP and the carriers have in common."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from antiphon.engine.audio.pcm import Samples
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.notes import Dialled
from antiphon.realtime.phone.codecs import CodecName

FRAME_S = 0.02

NotConnected = Literal["busy", "no_answer", "declined", "unreachable"]


class LineFailure(Exception):
    """A call or a transfer did not get through."""

    def __init__(self, outcome: NotConnected, detail: str = "") -> None:
        super().__init__(f"{outcome} ({detail})" if detail else outcome)
        self.outcome = outcome


@dataclass(frozen=True)
class Sound:
    """A packet from the far end. One that carries no audio still takes up its number."""

    source: int
    """Numbers and timestamps start anew when this changes."""
    number: int
    timestamp: int
    """On the 8 kHz clock that all the codecs use."""
    payload: bytes
    codec: CodecName


@dataclass(frozen=True)
class Played:
    """All that was sent before this mark has been played."""

    mark: str


@dataclass(frozen=True)
class Key:
    key: str


@dataclass(frozen=True)
class Hold:
    on: bool


LineEvent = Sound | Played | Key | Hold
Receive = Callable[[LineEvent], Awaitable[None]]


class Line(Protocol):
    """The plain methods run on the audio path, so they queue what they send and never wait."""

    dialled: Dialled
    parameters: Mapping[str, str]
    """The values that a carrier's markup gave the stream."""
    sip_headers: Sequence[tuple[str, str]]

    @property
    def rate(self) -> int:
        """Of the frames that it takes. It may change in mid-call."""

    async def carry(self, call: Call, receive: Receive) -> None:
        """Passes on what the far end sends. Once that has gone, it ends the call and returns."""

    async def connect(self) -> None:
        """Answers an incoming call, or dials and waits for the answer. Raises LineFailure."""

    async def hang_up(self, refusal: int) -> None:
        """Releases the line in whatever state it is. A SIP call that rings gets this status."""

    async def transfer(self, target: str) -> None:
        """Returns once the target has the caller. Raises LineFailure."""

    def press(self, keys: str) -> bool:
        """Returns False if the line can carry keys only as tones in its audio."""

    def send_frame(self, frame: Samples) -> None: ...

    def send_mark(self, name: str) -> None: ...

    def clear(self) -> None:
        """Drops the frames that have not been played."""
