"""Removes the assistant's own voice from the caller's audio, with WebRTC's AEC3.

The reference is what was sent, laid on the microphone's timeline by when it was due to play. The
network and the room only make the echo later than that, and AEC3 finds the delay by itself.
"""

from collections import deque

import numpy as np
from pywebrtc_audio import EchoCanceller as Aec3

from antiphon.engine.audio.echo_monitor import BLOCK, EchoMonitor
from antiphon.engine.audio.linear_echo import LinearEchoFilter
from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE, Samples, silence
from antiphon.engine.audio.resample import Resampler

_ECHO_TAIL = round(0.8 * INPUT_RATE)
_ORIGIN_WINDOW_S = 1.5
_ORIGIN_TOLERANCE_S = 0.2
_FURTHEST_AHEAD = 40 * INPUT_RATE


class EchoCanceller:
    """`played` is for the session's task and the rest for the front end; a queue links the two."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled
        self._played: deque[tuple[Samples, float]] = deque(maxlen=256)
        self._canceller: Aec3 | None = None
        self._monitor = EchoMonitor()
        self._linear = LinearEchoFilter(BLOCK, _ECHO_TAIL // BLOCK)
        self._captured_s = 0.0
        self._lags: deque[tuple[float, float]] = deque(maxlen=200)
        self._origin = 0.0
        """The clock time of the microphone's first sample."""
        self._position = 0
        self._waiting = silence()
        self._reference = silence()
        """From `_position` on."""
        self._resampler = Resampler(OUTPUT_RATE, INPUT_RATE)
        self._run_ends = 0.0
        self._write_at = -_ECHO_TAIL

    @property
    def suspected(self) -> bool:
        """The microphone may be hearing the assistant."""
        return self.enabled and self._monitor.present

    def played(self, audio: Samples, plays_at: float) -> None:
        if self.enabled and len(audio):
            self._played.append((audio, plays_at))

    def captured(self, seconds: float, arrived: float) -> None:
        """Ties the microphone's timeline to the clock, by the promptest of the recent chunks."""
        self._captured_s += seconds
        self._lags.append((arrived, arrived - self._captured_s))
        while self._lags[0][0] < arrived - _ORIGIN_WINDOW_S:
            self._lags.popleft()
        origin = min(lag for _, lag in self._lags)
        # Each change moves the echo's delay, which AEC3 must then find anew, so small ones wait.
        moved = abs(origin - self._origin)
        if moved > _ORIGIN_TOLERANCE_S or (moved > 0.01 and not self._echo_possible()):
            self._origin = origin
            self._run_ends = 0.0
        # A microphone that opens in mid-reply does so because the caller has something to say.
        reopened = (
            moved > _ORIGIN_TOLERANCE_S and self._played and self._played[0][1] < arrived - 0.6
        )
        if reopened and not self._monitor.proven:
            self._monitor.present = False

    def clean(self, audio: Samples, last: bool = False) -> Samples:
        """Two rows, in step: with the echo suppressed, and with it only subtracted."""
        while self._played:
            self._place(*self._played.popleft())
        audio = np.concatenate([self._waiting, audio])
        both = np.stack([audio, audio])
        whole = len(audio) - len(audio) % BLOCK
        if self.enabled and whole and self._echo_possible():
            far = np.concatenate([self._reference[:whole], silence(whole)])[:whole]
            both[:, :whole] = self._cancel(audio[:whole], far)
        count = len(audio) if last else whole
        self._waiting = audio[count:]
        self._reference = self._reference[count:]
        self._position += count
        return both[:, :count]

    def ceilings(self) -> tuple[float, float]:
        """For each row of `clean`, the power up to which a sound may be the assistant's own."""
        return self._monitor.ceilings() if self.enabled and self._echo_possible() else (0.0, np.inf)

    def _echo_possible(self) -> bool:
        return self._position < self._write_at + _ECHO_TAIL

    def _cancel(self, near: Samples, far: Samples) -> tuple[Samples, Samples]:
        self._canceller = self._canceller or Aec3(INPUT_RATE)
        suppressed = self._canceller.process(near, far)
        present = self._monitor.present
        subtracted = self._linear.subtract(near, far) if present else near
        self._monitor.update(far, near, suppressed, subtracted)
        # AEC3 also dents the caller's voice, a cost worth paying only where there is an echo.
        return suppressed if present else near, subtracted

    def _place(self, audio: Samples, plays_at: float) -> None:
        if abs(plays_at - self._run_ends) > 0.001:
            self._write(self._resampler.flush())
            self._write_at = round((plays_at - self._origin) * INPUT_RATE)
        self._run_ends = plays_at + len(audio) / OUTPUT_RATE
        self._write(self._resampler.push(audio))

    def _write(self, audio: Samples) -> None:
        start = self._write_at - self._position
        self._write_at += len(audio)
        if len(audio) and -len(audio) < start < _FURTHEST_AHEAD:
            before = np.concatenate([self._reference, silence(max(0, start))])[: max(0, start)]
            self._reference = np.concatenate([before, audio[max(0, -start) :]])
