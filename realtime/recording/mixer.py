"""Lays both sides of a call on one timeline. Pure: the caller says what time it is."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from antiphon.engine.audio.pcm import AudioFormat, PcmDecoder, Samples
from antiphon.engine.audio.resample import Resampler
from antiphon.realtime.recording.format import RATE

# Audio that is less late than this follows on from the last, so that jitter leaves no holes.
_JITTER_S = 0.3
# A chunk arrives after it was spoken, so the latest part of the timeline is not final yet.
_UNSETTLED_S = 1.5
# A gap in the caller's audio may be a stall of the network. It waits this long for the backlog.
_LONGEST_STALL_S = 10.0


@dataclass
class _Piece:
    start: int
    samples: Samples
    response_id: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


class Mixer:
    """Owns the audio that has been placed but not yet taken for writing."""

    def __init__(self) -> None:
        self._caller: deque[_Piece] = deque()
        self._assistant: deque[_Piece] = deque()
        self._caller_end = 0
        self._gaps: list[int] = []
        """Where the caller's audio has lately broken off."""
        self._taken = 0
        self._skipped_s = 0.0
        self._format = AudioFormat()
        self._decoder = PcmDecoder(self._format.encoding)
        self._resampler = Resampler(self._format.rate, RATE)

    def position_s(self, elapsed_s: float) -> float:
        """Where in the audio a moment of the call lies."""
        return elapsed_s + self._skipped_s

    def hear(self, data: bytes, audio_format: AudioFormat, elapsed_s: float) -> None:
        if audio_format != self._format:
            self._format = audio_format
            self._decoder = PcmDecoder(audio_format.encoding)
            self._resampler = Resampler(audio_format.rate, RATE)
        samples = self._resampler.push(self._decoder.decode(data))
        now = self._position(elapsed_s)
        start = max(self._caller_end, self._taken)
        if now - len(samples) - start > _JITTER_S * RATE:
            self._gaps.append(start)
            start = now - len(samples)
        self._caller.append(_Piece(start, samples))
        self._caller_end = start + len(samples)
        if self._caller_end > now:
            self._close_gaps(now)
        # A file sent faster than real time moves the timeline on, so that its reply follows it.
        if (ahead_s := (self._caller_end - now) / RATE) > _JITTER_S:
            self._skipped_s += ahead_s

    def _close_gaps(self, now: int) -> None:
        """Moves a backlog back to when it was spoken, as far as there are gaps to take it."""
        earliest_end = self._taken + sum(len(piece.samples) for piece in self._caller)
        end = self._caller_end = max(now, earliest_end)
        for piece in reversed(self._caller):
            end = piece.start = min(piece.start, end - len(piece.samples))

    def play(self, samples: Samples, response_id: str, elapsed_s: float) -> None:
        queued_until = self._assistant[-1].end if self._assistant else self._taken
        start = max(queued_until, self._position(elapsed_s))
        self._assistant.append(_Piece(start, samples, response_id))

    def stop(self, response_id: str, elapsed_s: float) -> None:
        """Drops the part of a response that was sent but never played."""
        now = self._position(elapsed_s)
        for piece in self._assistant:
            if piece.response_id == response_id:
                piece.samples = piece.samples[: max(0, now - piece.start)]
        self._assistant = deque(piece for piece in self._assistant if len(piece.samples))

    def take(self, elapsed_s: float, last: bool = False) -> Samples:
        """The stereo frames that can no longer change: the caller left, the assistant right."""
        if last:
            until = max(self._position(elapsed_s), self._caller_end)
        else:
            given_up = self._position(elapsed_s - _LONGEST_STALL_S)
            self._gaps = [gap for gap in self._gaps if gap > given_up]
            open_end = [self._caller_end] if self._caller_end > given_up else []
            until = min([self._position(elapsed_s - _UNSETTLED_S), *self._gaps, *open_end])
        frames = np.zeros((max(0, until - self._taken), 2), np.float32)
        for channel, pieces in enumerate((self._caller, self._assistant)):
            while pieces and pieces[0].start < until:
                piece = pieces.popleft()
                part = piece.samples[: until - piece.start]
                frames[piece.start - self._taken :][: len(part), channel] = part
                if piece.end > until:
                    pieces.appendleft(_Piece(until, piece.samples[len(part) :], piece.response_id))
        self._taken += len(frames)
        return frames

    def _position(self, elapsed_s: float) -> int:
        return round(self.position_s(elapsed_s) * RATE)
