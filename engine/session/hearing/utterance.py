"""One stretch of the caller's speech, cut into segments short enough to transcribe quickly.

Only the last segment is still open, so the work left after the last word does not grow with the
length of the speech, and a finished segment keeps its text and lets go of its audio.
"""

from dataclasses import dataclass, field

import numpy as np

from antiphon.engine.asr.agreement import Agreement
from antiphon.engine.asr.base import Recognition
from antiphon.engine.audio.pcm import Samples, silence
from antiphon.engine.audio.vad import FRAME_S
from antiphon.engine.jobs import Failure
from antiphon.engine.session.hearing.front_end import Frame
from antiphon.engine.session.history.items import new_id


def frames_in(seconds: float) -> int:
    return round(seconds / FRAME_S)


PAUSE = 3
"""Quiet frames that make a pause worth transcribing up to."""
_LEAD_IN = frames_in(0.4)
_CUT_AT_PAUSE_AFTER, _CUTTING_PAUSE = frames_in(10), frames_in(0.25)
_CUT_ANYWAY_AFTER, _CUT_SEARCH = frames_in(18), frames_in(3)
_LONG_QUIET = frames_in(5)


@dataclass(eq=False)
class Segment:
    frames: list[Frame]
    voiced_end: int = 0
    """How many frames there are up to the last voiced one."""
    closed: bool = False
    words: Agreement = field(default_factory=Agreement)
    hypothesis: str = ""
    """The recognizer's latest text, which may differ from the words already confirmed."""
    confidence: float = 1.0
    read_to: int = 0
    settled_at: int = 0

    @property
    def settled(self) -> bool:
        return self.settled_at == self.voiced_end


@dataclass(frozen=True)
class Reading:
    """A request to transcribe a segment as it stands."""

    segment: Segment
    frames: list[Frame]
    voiced_end: int
    final: bool

    def audio(self) -> Samples:
        return np.concatenate([frame.audio for frame in self.frames])


class Utterance:
    def __init__(self, lead_in: list[Frame], start_s: float) -> None:
        self.item_id = new_id("item")
        self.start_s = self.end_s = start_s
        self.read_s = 0.0
        self.announced = self.closed = False
        self.failure: Failure | None = None
        self.reported = ""
        """The text that has gone out as deltas."""
        self.ended_at = self.reading_began = self.reading_ended = 0.0
        """Clock times, for telling where a turn's time went."""
        self._segments = [Segment(lead_in)]
        self._finished = ""

    @property
    def settled(self) -> bool:
        return all(segment.settled for segment in self._segments)

    @property
    def text(self) -> str:
        return _joined(self._finished, *(segment.words.text for segment in self._segments))

    @property
    def confirmed(self) -> str:
        return _joined(self._finished, self._segments[0].words.confirmed)

    @property
    def finished(self) -> str:
        """The text of the segments that are done with."""
        return self._finished

    @property
    def confidence(self) -> float:
        return min(segment.confidence for segment in self._segments)

    @property
    def unread_s(self) -> float:
        """Audio in segments that are complete and wait for the recognizer."""
        return sum(len(s.frames) for s in self._segments if s.closed and not s.settled) * FRAME_S

    def recent_audio(self) -> Samples:
        last = next((s for s in reversed(self._segments) if s.voiced_end), self._segments[-1])
        frames = last.frames[: last.voiced_end + PAUSE]
        return np.concatenate([silence(), *(frame.audio for frame in frames)])

    def add(self, frame: Frame, voiced: bool) -> None:
        segment = self._segments[-1]
        segment.frames.append(frame)
        length = len(segment.frames)
        if voiced:
            segment.voiced_end = length
        quiet = length - segment.voiced_end
        if not segment.voiced_end:
            del segment.frames[:-_LEAD_IN]
        elif quiet >= (_CUTTING_PAUSE if length >= _CUT_AT_PAUSE_AFTER else _LONG_QUIET):
            self._cut(segment.voiced_end + PAUSE)
        elif length >= _CUT_ANYWAY_AFTER:
            self._cut(length - _CUT_SEARCH + _quietest(segment.frames[-_CUT_SEARCH:]))

    def close(self, tail: Samples) -> None:
        self._segments[-1].frames.append(Frame(tail, 0.0))
        self.closed = self._segments[-1].closed = True

    def next_reading(self, pausing: bool, partial_every: int) -> Reading | None:
        segment = next((each for each in self._segments if not each.settled), None)
        if segment is None:
            return None
        final = segment.closed or pausing
        if not final and segment.voiced_end - (segment.read_to or _LEAD_IN) < partial_every:
            return None
        frames = segment.frames[: segment.voiced_end + PAUSE]
        return Reading(segment, frames, segment.voiced_end, final)

    def apply(self, reading: Reading, recognition: Recognition) -> None:
        segment = reading.segment
        # A cut may have moved the end of this reading's audio into the next segment.
        if reading.voiced_end > segment.voiced_end:
            return
        text = recognition.text if _believable(recognition, reading.frames) else ""
        # Words that a forced cut may yet move into the next segment cannot be confirmed in this.
        safe = len(reading.frames) <= _CUT_ANYWAY_AFTER - _CUT_SEARCH
        segment.words.update(text, confirm=safe and not segment.closed)
        segment.hypothesis = recognition.text
        segment.confidence, segment.read_to = recognition.confidence, reading.voiced_end
        self.read_s = max(self.read_s, (reading.voiced_end - _LEAD_IN) * FRAME_S)
        if reading.final:
            segment.settled_at = reading.voiced_end
        self._retire()

    def _cut(self, at: int) -> None:
        segment = self._segments[-1]
        rest = Segment(segment.frames[at:], max(0, segment.voiced_end - at))
        segment.frames, segment.closed = segment.frames[:at], True
        if at < segment.voiced_end:
            segment.voiced_end, segment.settled_at = at, 0
        self._segments.append(rest)
        self._retire()

    def _retire(self) -> None:
        while len(self._segments) > 1 and self._segments[0].settled:
            self._finished = _joined(self._finished, self._segments.pop(0).words.text)


def _believable(recognition: Recognition, frames: list[Frame]) -> bool:
    """A recognizer finds words in any noise, so a doubtful voice needs confident words."""
    clearly_voiced = sum(frame.voice > 0.8 for frame in frames)
    return recognition.confidence >= (0.1 if clearly_voiced >= 5 else 0.35)


def _quietest(frames: list[Frame]) -> int:
    power = [float(np.square(frame.audio).mean()) for frame in frames]
    return int(np.convolve(power, np.ones(3), "valid").argmin()) + 1


def _joined(*texts: str) -> str:
    return " ".join(text for text in texts if text)
