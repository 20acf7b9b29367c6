"""When to hand the talker's frames to code2wav. Pure: the caller says what time it is.

A small chunk is heard sooner, but every chunk has a fixed cost, so small chunks fall behind
playback. Each policy therefore starts small and grows to a steady size. They differ in how.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.voice import Framing

Frame = TypeVar("Frame")

AUDIBLE_GAP_S = 0.005


@dataclass
class PlaybackCursor:
    """A listener who plays each chunk as soon as it has arrived and the one before is over."""

    ends_at: float | None = None
    underrun_s: float = 0.0

    def arrive(self, duration_s: float, now: float) -> None:
        if self.ends_at is None:
            self.ends_at = now
        if now - self.ends_at > AUDIBLE_GAP_S:
            self.underrun_s += now - self.ends_at
        self.ends_at = max(self.ends_at, now) + duration_s


class ChunkPolicy(Protocol):
    def target(self, now: float) -> int:
        """How many frames the next chunk should hold. Asked again at every frame."""

    def record(self, target: int, frames: int, now: float) -> None:
        """A chunk of `frames` went out, having reached `target`."""


@dataclass
class FixedRamp:
    """Sizes from a table, then the steady size."""

    sizes: Sequence[int]
    steady: int
    _chunks: int = 0

    def target(self, now: float) -> int:
        return self.sizes[self._chunks] if self._chunks < len(self.sizes) else self.steady

    def record(self, target: int, frames: int, now: float) -> None:
        self._chunks += 1


@dataclass
class Adaptive:
    """As large a chunk as the listener's buffer leaves time to make, and always a larger one.

    Growing even when the buffer is empty is what gets a slow talker out of trouble: shrinking
    would raise the cost of each frame and starve the listener for good.
    """

    first: int
    framing: Framing
    settings: TtsSettings
    _previous_target: int | None = None
    _last_emit: float = 0.0
    _dry_at: float = 0.0
    """When the listener runs out of audio, had there been no gaps."""
    _frame_cost_s: float = 0.0
    """A moving average of the time that one frame takes to make. Zero while unknown."""
    _settled: bool = False

    def target(self, now: float) -> int:
        if self._previous_target is None:
            return self.first
        steady = self.framing.steady
        cost = self._frame_cost_s
        spare_s = self._dry_at - now - self.settings.chunk_margin_ms / 1000
        # A one-way latch, or the size would swing with every slow frame.
        self._settled = self._settled or (cost > 0 and spare_s >= steady * cost)
        if self._settled:
            return steady
        affordable = int(max(0.0, spare_s) / cost) if cost > 0 else 0
        growth = int(cost * 1000 / self.settings.chunk_growth_ms)
        floor = self._previous_target + max(self.settings.chunk_growth_frames, growth)
        return min(steady, max(floor, affordable, self.framing.smallest))

    def record(self, target: int, frames: int, now: float) -> None:
        if self._previous_target is None:
            self._dry_at = now
        else:
            cost = (now - self._last_emit) / frames
            weight = self.settings.chunk_smoothing if self._frame_cost_s else 1.0
            self._frame_cost_s += weight * (cost - self._frame_cost_s)
        self._dry_at += frames * self.framing.frame_s
        self._last_emit = now
        # Not `frames`: one slow frame can overshoot the target, and must not raise the floor.
        self._previous_target = target


def first_chunk(framing: Framing, streams: int, capacity: int) -> int:
    """Doubles with load: on a busy server a tiny first chunk would only be followed by a gap."""
    doubled = (framing.smallest << power for power in range(framing.steady.bit_length()))
    sizes = [size for size in doubled if size < framing.steady] or [1]
    load = min(streams / capacity, 1) if capacity > 0 else 0
    return sizes[round((len(sizes) - 1) * load)]


def choose_policy(settings: TtsSettings, framing: Framing, streams: int) -> ChunkPolicy:
    """A fresh policy for one segment, when `streams` are speaking, this one among them."""
    steady = settings.chunk_frames or framing.steady
    smallest = min(settings.chunk_min_frames or framing.smallest, steady)
    framing = Framing(framing.frame_s, smallest, steady)
    if settings.chunk_policy == "ramp":
        sizes = [min(smallest * factor, steady) for factor in (2, 2, 4, 8)]
        return FixedRamp(settings.chunk_ramp or sizes, steady)
    first = first_chunk(framing, streams, settings.chunk_capacity)
    if settings.chunk_policy == "first":
        return FixedRamp([first], steady)
    return Adaptive(first, framing, settings)


@dataclass
class ChunkController(Generic[Frame]):
    """Groups one segment's frames. Every frame leaves exactly once, in order."""

    policy: ChunkPolicy
    _pending: list[Frame] = field(default_factory=list)

    def push(self, frame: Frame, now: float) -> list[Frame]:
        """The next chunk, or nothing while it is too small."""
        self._pending.append(frame)
        target = self.policy.target(now)
        if len(self._pending) < target:
            return []
        self.policy.record(target, len(self._pending), now)
        # The target can drop below what has piled up, and all of that is overdue.
        return self.flush()

    def flush(self) -> list[Frame]:
        chunk = self._pending
        self._pending = []
        return chunk
