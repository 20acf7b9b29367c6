"""Removes the assistant's own voice from the caller's audio, on the calls that have an echo.

The reference is what was sent, laid on the microphone's timeline by when it was due to play. The
network and the room only make the echo later than that. `EchoFinder` says whether there is one and
by how much, and the cancellers get the reference delayed to match.
"""

from collections import deque

import numpy as np
from pywebrtc_audio import EchoCanceller as Aec3

from antiphon.engine.audio.echo_finder import (
    BLOCK,
    EARLIER,
    HEARD,
    LATER,
    LONGEST_DELAY,
    WINDOW,
    EchoFinder,
)
from antiphon.engine.audio.echo_monitor import EchoMonitor
from antiphon.engine.audio.linear_echo import LinearEchoFilter
from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE, Samples, silence
from antiphon.engine.audio.resample import Resampler

_ORIGIN_WINDOW_S = 1.5
_ORIGIN_TOLERANCE_S = 0.2
_FURTHEST_AHEAD = 40 * INPUT_RATE
_FURTHEST_BACK = LONGEST_DELAY + 2 * HEARD
_WARM_UP = 60 * BLOCK
"""New cancellers first learn from this much of the past."""


class EchoCanceller:
    """`played` is for the session and the rest for the front end, which may be in a thread."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled
        self._played: deque[tuple[Samples, float]] = deque(maxlen=256)
        self._finder = EchoFinder()
        self._cancellers: _Cancellers | None = None
        self._captured_s = 0.0
        self._lags: deque[tuple[float, float]] = deque(maxlen=200)
        self._origin = 0.0
        """The clock time of the microphone's first sample."""
        self._microphone = _Track()
        self._reference = _Track()
        self._seen = 0
        """How far along the microphone's track the finder has looked."""
        self._given = 0
        """How far along it `clean` has given out."""
        self._resampler = Resampler(OUTPUT_RATE, INPUT_RATE)
        self._run_ends = 0.0
        self._write_at = -LONGEST_DELAY

    @property
    def suspected(self) -> bool:
        """The microphone may be hearing the assistant."""
        return self.enabled and self._finder.suspects_echo

    def played(self, audio: Samples, plays_at: float) -> None:
        if self.enabled and len(audio):
            self._played.append((audio, plays_at))

    def captured(self, seconds: float, arrived: float) -> None:
        """Ties the microphone's timeline to the clock, by the promptest of the recent chunks."""
        self._captured_s += seconds
        lag = arrived - self._captured_s
        # A chunk that was slower than a later one can never be the promptest again.
        while self._lags and self._lags[-1][1] >= lag:
            self._lags.pop()
        self._lags.append((arrived, lag))
        while self._lags[0][0] < arrived - _ORIGIN_WINDOW_S:
            self._lags.popleft()
        origin = self._lags[0][1]
        # Each change moves the echo's delay, which must then be learned anew, so small ones wait.
        moved = abs(origin - self._origin)
        if moved > _ORIGIN_TOLERANCE_S or (moved > 0.01 and not self._echo_possible()):
            self._origin = origin
            self._run_ends = 0.0

    def most_from(self, count: int) -> int:
        """The most that `clean` could give out, if it got `count` more samples."""
        return self._whole_blocks(self._microphone.end + count) - self._given

    def clean(self, audio: Samples, last: bool = False) -> tuple[Samples, Samples]:
        """The audio with the echo suppressed, and with it only subtracted.

        Where there is no echo, both are the same array. Some may be kept back for a later call.
        """
        while self._played:
            self._place(*self._played.popleft())
        self._microphone.forget_before(self._given - HEARD)
        self._reference.forget_before(self._given - _FURTHEST_BACK)
        self._microphone.write(self._microphone.end, audio)
        start, end = self._given, self._whole_blocks(self._microphone.end)
        active = self.enabled and self._echo_possible()
        if active:
            self._show_finder(end)
        if last or not active:
            self._finder.held = 0
        self._seen = self._microphone.end if last else end
        self._given = max(start, self._seen - self._finder.held)
        end = min(end, self._given)
        as_it_came = self._microphone.read(start, self._given)
        if not active or end == start or (cancellers := self._aligned(start)) is None:
            return as_it_came, as_it_came
        suppressed, subtracted = self._cancel(cancellers, start, end)
        rest = as_it_came[end - start :]
        return np.concatenate([suppressed, rest]), np.concatenate([subtracted, rest])

    def ceilings(self) -> tuple[float, float] | None:
        """For each result of `clean`, the power up to which a sound may be the assistant's own."""
        if self._cancellers and self.enabled and self._echo_possible():
            return self._cancellers.monitor.ceilings()
        return None

    def _show_finder(self, end: int) -> None:
        if end > self._seen:
            # Before the call began there is no noise to measure, so that time is left out.
            length = min(HEARD, max(WINDOW, end - end % BLOCK))
            heard = self._microphone.read(end - length, end)
            played = self._reference.read(end - WINDOW - LONGEST_DELAY, end)
            self._finder.update(heard, played, end - self._seen)

    def _whole_blocks(self, end: int) -> int:
        return end - (end - self._given) % BLOCK

    def _echo_possible(self) -> bool:
        delay = self._finder.delay
        return self._given < self._write_at + (LONGEST_DELAY if delay is None else delay + LATER)

    def _aligned(self, start: int) -> "_Cancellers | None":
        """The cancellers for the echo as it is now known, ready for the audio from `start` on."""
        if (delay := self._finder.delay) is None:
            self._cancellers = None
        elif self._cancellers is None or self._cancellers.delay != delay:
            self._cancellers = _Cancellers(delay)
            self._cancel(self._cancellers, start - _WARM_UP, start)
        return self._cancellers

    def _cancel(self, cancellers: "_Cancellers", start: int, end: int) -> tuple[Samples, Samples]:
        far = self._reference.read(start - cancellers.shift, end - cancellers.shift)
        return cancellers.process(self._microphone.read(start, end), far)

    def _place(self, audio: Samples, plays_at: float) -> None:
        if abs(plays_at - self._run_ends) > 0.001:
            self._write(self._resampler.flush())
            self._write_at = round((plays_at - self._origin) * INPUT_RATE)
        self._run_ends = plays_at + len(audio) / OUTPUT_RATE
        self._write(self._resampler.push(audio))

    def _write(self, audio: Samples) -> None:
        if len(audio) and self._write_at < self._given + _FURTHEST_AHEAD:
            self._reference.write(self._write_at, audio)
        self._write_at += len(audio)


class _Cancellers:
    """WebRTC's AEC3 and a linear filter, side by side, for an echo of one delay."""

    def __init__(self, delay: int) -> None:
        self.delay = delay
        self.shift = max(0, delay - EARLIER)
        """By how much the reference is to be delayed."""
        self.monitor = EchoMonitor()
        self._aec3 = Aec3(INPUT_RATE)
        self._linear = LinearEchoFilter(
            BLOCK, (EARLIER + LATER) // BLOCK, (delay - self.shift) // BLOCK
        )

    def process(self, near: Samples, far: Samples) -> tuple[Samples, Samples]:
        suppressed = self._aec3.process(near, far)
        subtracted = self._linear.subtract(near, far)
        self.monitor.update(far, near, suppressed, subtracted)
        return suppressed, subtracted


class _Track:
    """The latest part of a stream, addressed by sample. All that it does not hold is silence."""

    def __init__(self) -> None:
        self._start = 0
        self._audio = silence()

    @property
    def end(self) -> int:
        return self._start + len(self._audio)

    def read(self, start: int, end: int) -> Samples:
        audio = silence(end - start)
        held = self._audio[max(0, start - self._start) : max(0, end - self._start)]
        audio[max(0, self._start - start) :][: len(held)] = held
        return audio

    def write(self, at: int, audio: Samples) -> None:
        """Replaces everything from `at` on."""
        kept = self._audio[: max(0, at - self._start)]
        gap = silence(max(0, at - self.end))
        self._audio = np.concatenate([kept, gap, audio[max(0, self._start - at) :]])

    def forget_before(self, start: int) -> None:
        if start > self._start:
            self._audio = self._audio[start - self._start :]
            self._start = start
