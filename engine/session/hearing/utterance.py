"""One stretch of the caller's speech, cut into spans short enough to transcribe quickly.

Only the last span is still open, so the work left after the last word does not grow with the
length of the speech, and a finished span keeps its text and lets go of its audio.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from antiphon.engine.asr.agreement import Agreement
from antiphon.engine.asr.base import Recognition
from antiphon.engine.audio.bandwidth import Bandwidth
from antiphon.engine.audio.pcm import Samples, silence
from antiphon.engine.audio.vad import FRAME_S, frames_in
from antiphon.engine.jobs import Failure
from antiphon.engine.language.dictated import with_spelled_words
from antiphon.engine.session.hearing.front_end import ScoredFrame
from antiphon.engine.session.hearing.phantoms import VOICE, is_speech, is_surely_speech
from antiphon.engine.session.history.items import Playhead, new_id

PAUSE = 3
"""Quiet frames that make a pause worth transcribing up to."""
_LEAD_IN = frames_in(0.4)
# A long span is cut at its next short pause. Failing that, it is cut at its quietest recent point.
_CUT_AT_PAUSE_AFTER = frames_in(10)
_CUTTING_PAUSE = frames_in(0.25)
_CUT_ANYWAY_AFTER = frames_in(18)
_CUT_SEARCH = frames_in(3)
_LONG_QUIET = frames_in(5)
_SHORTEST_GLANCE = frames_in(0.25)
_FADED_DB = 10
_FADED_IN_A_TURN_DB = 17
_FADED_ON_A_LINE = 2
"""Quiet frames. By telephone, the voice detector also misses the end of a last consonant."""
_FADING_END = frames_in(0.16)
_SOFT_ONSET = frames_in(0.2)
_NOT_UNDERSTOOD = Failure("asr", "the recognizer found no words in clear speech")


@dataclass(eq=False)
class Span:
    """A part of an utterance that is transcribed in one piece."""

    frames: list[ScoredFrame]
    voiced_end: int = 0
    """How many frames there are up to the last voiced one."""
    loud_end: int = 0
    """The same, but without the fading end of that sound."""
    peak: float = -math.inf
    closed: bool = False
    words: Agreement = field(default_factory=Agreement)
    hypothesis: str = ""
    """The recognizer's latest text, which may differ from the words already confirmed."""
    confidence: float = 1.0
    transcribed_to: int = 0
    settled_at: int = 0
    """The value of `voiced_end` at the last final transcription."""
    failure: Failure | None = None
    """Why that transcription failed, if it did."""

    @property
    def settled(self) -> bool:
        return self.ends_at(self.settled_at)

    def ends_at(self, frame: int) -> bool:
        """Whether no more than the fading end of the last word comes after this frame."""
        rest = self.voiced_end - frame
        return rest == 0 or (0 < self.loud_end <= frame and 0 < rest <= _FADING_END)


@dataclass(frozen=True)
class AsrRequest:
    """A request to transcribe a span as it stands. It is final if the caller has paused."""

    span: Span
    frames: list[ScoredFrame]
    voiced_end: int
    final: bool
    glance: bool = False
    """This is an early transcription of a short sound over a reply. See `Utterance.glance`."""

    @property
    def is_try(self) -> bool:
        """It is final, but was made before the pause was certain."""
        return self.final and len(self.frames) - self.voiced_end < PAUSE and not self.span.closed

    @property
    def outgrown(self) -> bool:
        return not self.span.ends_at(self.voiced_end)

    def voice(self) -> list[float]:
        return [frame.voice for frame in self.frames]

    def audio(self) -> Samples:
        """The audio to transcribe, with other people's voices silenced.

        The 0.2 s before the caller's speech are kept, since a soft first sound may lie there.
        """
        parts = []
        for index, frame in enumerate(self.frames):
            is_room = all(each.is_room for each in self.frames[index : index + _SOFT_ONSET])
            parts.append(silence(len(frame.audio)) if is_room else frame.audio)
        return np.concatenate(parts)


class Utterance:
    """The audio and the transcript of one turn, or of a sound that may become one."""

    def __init__(self, lead_in: list[ScoredFrame], start_s: float) -> None:
        self.item_id = new_id("item")
        self.start_s = start_s
        self.end_s = start_s
        self.transcribed_s = 0.0
        self.announced = False
        self.interrupted_reply = False
        self.over: Playhead | None = None
        """The reply that the caller spoke over, and how much of it they had heard when they began.
        """
        self.closed = False
        self.language: str | None = None
        self.reported = ""
        """The text that has gone out as deltas."""
        # Clock times, for telling where a turn's time went.
        self.ended_at = 0.0
        self.asr_began_at = 0.0
        self.asr_ended_at = 0.0
        self._spans = [Span(lead_in)]
        self._bandwidth = Bandwidth()
        self.finished = ""
        """The text of the spans that are done with."""
        self._finished_failure: Failure | None = None

    @property
    def failure(self) -> Failure | None:
        """Why some of the speech has no transcript. A later success on that speech clears it."""
        failures = (self._finished_failure, *(span.failure for span in self._spans))
        return next(filter(None, failures), None)

    @property
    def settled(self) -> bool:
        return all(span.settled for span in self._spans)

    @property
    def fading(self) -> bool:
        """The last word seems to be over, although the pause after it is not yet certain."""
        span = self._spans[-1]
        needed = _FADED_ON_A_LINE if self._bandwidth.is_narrow else 1
        return len(span.frames) - span.loud_end >= needed

    @property
    def text(self) -> str:
        return _joined(self.finished, *(span.words.text for span in self._spans))

    @property
    def confirmed(self) -> str:
        return _joined(self.finished, self._spans[0].words.confirmed)

    @property
    def began_at(self) -> float:
        return self.ended_at - (self.end_s - self.start_s)

    @property
    def confidence(self) -> float:
        return min(span.confidence for span in self._spans)

    @property
    def untranscribed_s(self) -> float:
        """Audio in spans that are complete and wait for the recognizer."""
        return sum(len(s.frames) for s in self._spans if s.closed and not s.settled) * FRAME_S

    def recent_audio(self) -> Samples:
        last = next((s for s in reversed(self._spans) if s.voiced_end), self._spans[-1])
        frames = last.frames[: last.voiced_end + PAUSE]
        return np.concatenate([silence(), *(frame.audio for frame in frames)])

    def add(self, frame: ScoredFrame, voiced: bool) -> None:
        span = self._spans[-1]
        span.frames.append(frame)
        length = len(span.frames)
        if voiced:
            span.voiced_end = length
            span.peak = max(span.peak, frame.level)
            self._bandwidth.add(frame.audio)
            # A telephone line does not carry the hiss, so there any faint sound may be a consonant.
            may_be_consonant = self._bandwidth.is_narrow or _hisses(frame)
            if frame.level > span.peak - _FADED_IN_A_TURN_DB or may_be_consonant:
                span.loud_end = length
        quiet = length - span.voiced_end
        if not span.voiced_end:
            del span.frames[:-_LEAD_IN]
        elif quiet >= (_CUTTING_PAUSE if length >= _CUT_AT_PAUSE_AFTER else _LONG_QUIET):
            self._cut(span.voiced_end + PAUSE)
        elif length >= _CUT_ANYWAY_AFTER:
            self._cut(length - _CUT_SEARCH + _quietest(span.frames[-_CUT_SEARCH:]))

    def disown(self, count: int) -> int:
        """Gives the last frames to the room. Returns how many follow the caller's last sound."""
        span = self._spans[-1]
        kept = max(0, len(span.frames) - count)
        span.frames[kept:] = [frame.as_room() for frame in span.frames[kept:]]
        if span.voiced_end > kept:
            voiced = [index for index in range(kept) if span.frames[index].voice >= VOICE]
            span.voiced_end = voiced[-1] + 1 if voiced else 0
        if not span.voiced_end:
            self._spans[-1] = Span(span.frames)
        return len(span.frames) - span.voiced_end

    def close(self, tail: Samples) -> None:
        self._spans[-1].frames.append(ScoredFrame(tail, 0.0))
        self._spans[-1].closed = True
        self.closed = True

    def next_request(self, pausing: bool, partial_every: int) -> AsrRequest | None:
        span = next((each for each in self._spans if not each.settled), None)
        if span is None:
            return None
        final = span.closed or pausing
        if not final and span.voiced_end - (span.transcribed_to or _LEAD_IN) < partial_every:
            return None
        frames = span.frames[: span.voiced_end + PAUSE]
        return AsrRequest(span, frames, span.voiced_end, final)

    def glance(self) -> AsrRequest | None:
        """Asks for a first transcript as soon as a short sound begins to fade, before any pause.

        A reply is held while the caller says "yeah". The word's end and the pause after it last
        about as long as transcribing it does, so starting now has the text ready by the time the
        pause is certain.
        """
        span = self._spans[0]
        if self.asr_began_at or span.voiced_end - _LEAD_IN < _SHORTEST_GLANCE:
            return None
        if span.frames[-1].level > max(frame.level for frame in span.frames) - _FADED_DB:
            return None
        return AsrRequest(span, span.frames[:], span.voiced_end, final=False, glance=True)

    def apply(
        self,
        request: AsrRequest,
        recognition: Recognition,
        failure: Failure | None,
        threshold: float,
        awaits_yes_or_no: bool,
    ) -> None:
        span = request.span
        # A cut may have moved the end of this request's audio into the next span.
        if request.voiced_end > span.voiced_end:
            return
        spoken = is_speech(recognition.confidence, request.voice(), threshold)
        text = with_spelled_words(recognition.text, recognition.language) if spoken else ""
        # Recognizers lose single words most often, and a caller whose "yes" is lost would wait in
        # silence. So where one is due, a word's worth of voice is enough to ask again.
        is_voice = is_surely_speech(request.voice(), threshold) or (
            awaits_yes_or_no and is_speech(1, request.voice(), threshold)
        )
        # Over a reply, a long sound without words is more likely a laugh than a lost request.
        if is_voice and not (text or failure or self.over):
            failure = _NOT_UNDERSTOOD
        # Once the audio reaches the stretch where a forced cut may fall, this transcript confirms
        # no words at all, since some of them may move to the next span.
        safe = len(request.frames) <= _CUT_ANYWAY_AFTER - _CUT_SEARCH
        span.words.update(
            text, safe and not (span.closed or recognition.rough), recognition.language
        )
        span.hypothesis = recognition.text
        span.confidence = recognition.confidence
        if not request.glance:
            span.transcribed_to = request.voiced_end
        self.language = recognition.language or self.language
        self.transcribed_s = max(self.transcribed_s, (request.voiced_end - _LEAD_IN) * FRAME_S)
        if request.final:
            span.settled_at = request.voiced_end
            span.failure = failure
        self._retire()

    def _cut(self, at: int) -> None:
        span = self._spans[-1]
        rest = Span(span.frames[at:], max(0, span.voiced_end - at))
        span.frames = span.frames[:at]
        span.closed = True
        if at < span.voiced_end:
            span.voiced_end = at
            span.settled_at = 0
        self._spans.append(rest)
        self._retire()

    def _retire(self) -> None:
        while len(self._spans) > 1 and self._spans[0].settled:
            span = self._spans.pop(0)
            self.finished = _joined(self.finished, span.words.text)
            self._finished_failure = self._finished_failure or span.failure


def _hisses(frame: ScoredFrame) -> bool:
    """A last "s" is as faint as a fading vowel, and tells "Evans" from "Evan"."""
    return bool(np.diff(np.signbit(frame.audio)).mean() > 0.3)


def _quietest(frames: list[ScoredFrame]) -> int:
    power = [float(np.square(frame.audio).mean()) for frame in frames]
    return int(np.convolve(power, np.ones(3), "valid").argmin()) + 1


def _joined(*texts: str) -> str:
    return " ".join(text for text in texts if text)
