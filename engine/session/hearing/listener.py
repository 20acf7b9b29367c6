"""Finds utterances in the caller's audio and has them transcribed."""

import math
from collections import deque
from dataclasses import dataclass, replace

import anyio

from antiphon.engine.asr.base import Recognition, recognize
from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.audio.vad import FRAME_S, frames_in
from antiphon.engine.compute.load import Shedding
from antiphon.engine.compute.priority import RankedDue, Urgency, caller_waits, when_idle
from antiphon.engine.config import TurnDetection
from antiphon.engine.jobs import Failure, Job
from antiphon.engine.language.words import words_of
from antiphon.engine.runtime.retry import RETRY_AFTER_S, worth_retrying
from antiphon.engine.session import outputs
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.hearing.attention import Attention
from antiphon.engine.session.hearing.front_end import ScoredFrame
from antiphon.engine.session.hearing.utterance import PAUSE, AsrRequest, Utterance
from antiphon.engine.turns.signals import Heard
from antiphon.engine.turns.tuning import TUNING

_ONSET = 2
"""Voiced frames in a row that start speech."""
_HYSTERESIS = 0.7
"""Speech that has begun goes on at this share of the threshold."""
# Voice detection is late on soft sounds such as "s" and "f", so ASR hears more than the padding.
_SOFT_ONSET_S = 0.1
# After a gap this long the client is taken to have muted. A shorter one is a network delay.
_CLIENT_WAS_SILENT_S = 1.0
_PARTIAL_EVERY = frames_in(0.9)
_PARTIAL_WITH_TIME_TO_SPARE = frames_in(0.45)
"""The less that is new at the end of a turn, the more of the reply has been guessed right."""
_BETWEEN_TRIES_S = 0.19
_PARTIAL_OVER_REPLY = frames_in(0.7)
# A recognizer's guess at the language of fewer words is often wrong.
_WORDS_TO_TELL_LANGUAGE = 3


@dataclass(frozen=True)
class _Running:
    job: Job
    request: AsrRequest
    utterance: Utterance


class Listener:
    """Opens an utterance when the caller speaks, and runs one ASR job at a time on its audio."""

    def __init__(self, context: SessionContext) -> None:
        self.utterance: Utterance | None = None
        self.position_s = 0.0
        """How much audio the client has sent."""
        self._context = context
        self._attention = Attention()
        self._attended_at = math.inf
        self._closed: deque[Utterance] = deque()
        self._lead_in: list[ScoredFrame] = []
        self._onset_frames = 0
        self._quiet_frames = PAUSE
        self._injected_s = 0.0
        self._tried_at_s = -math.inf
        self._running: _Running | None = None

    @property
    def backlog_s(self) -> float:
        waiting = [*self._closed, self.utterance] if self.utterance else self._closed
        return sum(utterance.untranscribed_s for utterance in waiting)

    @property
    def _detection(self) -> TurnDetection:
        return self._context.config.turn_detection or TurnDetection()

    @property
    def _pausing(self) -> bool:
        return self._quiet_frames >= PAUSE or self._injected_s > 0

    def heard(self) -> Heard | None:
        if (utterance := self.utterance) is None:
            return None
        return Heard(
            speaking=not (self._pausing or (self._quiet_frames > 0 and utterance.settled)),
            # A frame that may be the start of more speech must not be the one to end the turn.
            quiet_s=(self._quiet_frames - self._onset_frames) * FRAME_S + self._injected_s,
            length_s=utterance.end_s - utterance.start_s,
            read_s=utterance.transcribed_s,
            text=utterance.text,
            confidence=utterance.confidence,
            settled=utterance.settled,
            recent_audio=utterance.recent_audio,
            failed=utterance.failure is not None,
            language=self._context.language or utterance.language,
        )

    def hear(self, frame: ScoredFrame, captured_at: float, over_reply: bool) -> None:
        threshold = self._detection.threshold
        if self._context.config.follows_caller:
            frame = self._attend(frame, captured_at, over_reply)
        self.position_s += FRAME_S
        self._injected_s = 0.0
        rising = frame.voice >= threshold and not frame.may_be_echo
        self._onset_frames = self._onset_frames + 1 if rising else 0
        going_on = self._quiet_frames < PAUSE and frame.voice >= threshold * _HYSTERESIS
        voiced = going_on or self._onset_frames >= _ONSET
        self._quiet_frames = 0 if voiced else self._quiet_frames + 1
        if voiced:
            self._onset_frames = 0
            if self.utterance is None:
                self.utterance = Utterance(self._lead_in, self.position_s - _ONSET * FRAME_S)
                self._lead_in = []
            self.utterance.end_s = self.position_s
            self.utterance.ended_at = captured_at
        if self.utterance:
            self.utterance.add(frame, voiced)
        if not voiced:
            kept = math.ceil((self._detection.padding_s + _SOFT_ONSET_S) / FRAME_S) + _ONSET
            self._lead_in = [*self._lead_in[1 - kept :], frame]

    def _attend(self, frame: ScoredFrame, captured_at: float, over_reply: bool) -> ScoredFrame:
        if (gap_s := captured_at - self._attended_at) > _CLIENT_WAS_SILENT_S:
            self._attention.hear_nothing(gap_s)
        self._attended_at = captured_at
        voiced = frame.voice >= self._detection.threshold * _HYSTERESIS and not frame.may_be_echo
        self._attention.follows_new_voices = self._context.config.follow_new_voices
        attended = self._attention.hear(frame, voiced, over_reply)
        if attended.disowned and (utterance := self.utterance):
            quiet_frames = utterance.disown(attended.disowned)
            if (earlier_s := (quiet_frames - self._quiet_frames) * FRAME_S) > 0:
                self._quiet_frames = quiet_frames
                utterance.end_s = max(utterance.start_s, utterance.end_s - earlier_s)
                utterance.ended_at -= earlier_s
                if self._running and self._running.utterance is utterance:
                    self._stop_asr()
        return frame.as_room() if attended.is_room else frame

    def hear_silence(self, seconds: float, tail: Samples) -> None:
        """Counts injected silence toward the caller's pause.

        `tail` is the last real audio, which the front end still held. Only that is transcribed, and
        moves the audio timestamps.
        """
        self.position_s += len(tail) / INPUT_RATE
        if self.utterance and len(tail):
            self.utterance.add(ScoredFrame(tail, 0.0), voiced=False)
        self._injected_s += seconds

    def announce(self, again: bool = False) -> None:
        """Tells the client that the caller is speaking, which makes most clients stop playback."""
        if self.utterance and (again or not self.utterance.announced):
            self.utterance.announced = True
            start_s = max(0.0, self.utterance.start_s - self._detection.padding_s)
            self._context.emit(outputs.SpeechStarted(self.utterance.item_id, start_s))

    def interrupt(self) -> None:
        """The open utterance has cut a reply short."""
        self.announce(again=True)
        if self.utterance:
            self.utterance.interrupted_reply = True

    def close(self, tail: Samples | None = None) -> Utterance:
        """Ends the turn. `transcribe` returns the utterance once it has its words, even if none."""
        tail = silence() if tail is None else tail
        self.position_s += len(tail) / INPUT_RATE
        self._attention.utterance_ended(was_turn=bool(self.utterance and self.utterance.text))
        utterance = self._release() or Utterance([], self.position_s)
        utterance.close(tail)
        self._closed.append(utterance)
        return utterance

    def discard(self, tail: Samples | None = None) -> None:
        if tail is not None:
            self.position_s += len(tail) / INPUT_RATE
            self._lead_in = []
        if self._running and self._running.utterance is self.utterance:
            self._stop_asr()
        self._attention.utterance_ended(was_turn=False)
        self._release()

    def transcribe(self, over_reply: bool) -> list[Utterance]:
        """Starts the most needed transcription. Returns the turns whose words are complete."""
        finished = []
        while self._closed and self._closed[0].settled:
            finished.append(self._closed.popleft())
            self._report(finished[-1], finished[-1].text)
        utterance = self._closed[0] if self._closed else self.utterance
        # The next turn's deltas wait, so that they follow these turns' transcripts.
        if finished or utterance is None:
            return finished
        if utterance.announced or utterance.closed or not self._context.config.turn_detection:
            self._report(utterance, utterance.confirmed)
        unread = not utterance.text or utterance.transcribed_s < _PARTIAL_OVER_REPLY * FRAME_S
        holding_reply = over_reply and not utterance.announced and unread
        self._stop_a_try_that_was_early()
        request = self._next_request(utterance, over_reply, holding_reply)
        if (
            request
            and request.final
            and self._running
            and _outdates(request, self._running.request)
        ):
            self._stop_asr()
        if request and not self._running:
            urgent = request.final or holding_reply
            # Over a reply, only a partial transcript can tell that the caller means to interrupt.
            if urgent or over_reply or self._context.stages.load.shedding < Shedding.PARTIALS:
                self._start_asr(utterance, request, urgent)
        return []

    def _next_request(
        self, utterance: Utterance, over_reply: bool, holding_reply: bool
    ) -> AsrRequest | None:
        if holding_reply:
            return utterance.next_request(self._pausing, _PARTIAL_OVER_REPLY) or utterance.glance()
        context = self._context
        has_time = context.stages.load.shedding < Shedding.SPECULATION
        if over_reply or not (has_time and context.config.answers_turns):
            return utterance.next_request(self._pausing, _PARTIAL_EVERY)
        # A fading voice is often the start of a pause, and the next chunk of audio may take 200 ms
        # to show that. So the last transcription is tried now.
        may_try = self._quiet_frames > 0 or self.position_s - self._tried_at_s >= _BETWEEN_TRIES_S
        ending = self._pausing or (utterance.fading and may_try)
        return utterance.next_request(ending, _PARTIAL_WITH_TIME_TO_SPARE)

    def _stop_a_try_that_was_early(self) -> None:
        if self._running and self._running.request.is_try and self._running.request.outgrown:
            self._stop_asr()

    def _release(self) -> Utterance | None:
        utterance = self.utterance
        self.utterance = None
        if utterance and utterance.announced:
            silence_s = PAUSE * FRAME_S if self._detection.semantic else self._detection.silence_s
            end_s = min(self.position_s, utterance.end_s + silence_s)
            self._context.emit(outputs.SpeechStopped(utterance.item_id, end_s, utterance.end_s))
        self._quiet_frames = max(self._quiet_frames, PAUSE)
        self._onset_frames = 0
        return utterance

    def _report(self, utterance: Utterance, text: str) -> None:
        if news := text[len(utterance.reported) :]:
            self._context.emit(outputs.TranscriptDelta(utterance.item_id, news))
            utterance.reported = text

    def _start_asr(self, utterance: Utterance, request: AsrRequest, urgent: bool) -> None:
        context = self._context
        recognizer = context.stages.recognizer
        options = replace(
            context.config.hinted_transcription,
            # In a transcription session, the partial transcripts are what the client came for.
            partial=not (request.final or context.config.transcribe_only),
            previous=utterance.finished,
            guess=request.span.hypothesis,
            expected_language=context.language,
        )
        waits = caller_waits(context.jobs.clock.now)

        def urgency() -> Urgency:
            # Most tries come to nothing, so they must not hold up another caller's answer.
            is_a_guess = request.is_try and not (self._pausing or utterance.closed)
            return (waits if urgent and not is_a_guess else when_idle).urgency()

        due = RankedDue(urgency)
        self._tried_at_s = self.position_s if request.final else self._tried_at_s
        utterance.asr_began_at = context.now()

        async def work() -> Recognition:
            began_at = context.now()
            try:
                return await recognize(recognizer, request.audio(), options, due)
            except Exception as error:
                # A partial transcript needs no retry, since another is about to be asked for.
                if not (request.final and worth_retrying(error, context.now() - began_at)):
                    raise
            await anyio.sleep(RETRY_AFTER_S)
            return await recognize(recognizer, request.audio(), options, due)

        def finish(recognition: Recognition, failure: Failure | None = None) -> None:
            self._running = None
            utterance.asr_ended_at = context.now()
            threshold = self._detection.threshold
            utterance.apply(request, recognition, failure, threshold, context.awaits_yes_or_no)

        def succeed(recognition: Recognition) -> None:
            context.stages.health.worked("asr")
            finish(recognition)
            if utterance.text and utterance is self.utterance:
                self._attention.words_heard()
            if request.final and len(words_of(utterance.text)) >= _WORDS_TO_TELL_LANGUAGE:
                context.detected_language = utterance.language

        def fail(failure: Failure) -> None:
            finish(Recognition(request.span.words.text), failure)

        self._running = _Running(context.jobs.start("asr", work, succeed, fail), request, utterance)

    def _stop_asr(self) -> None:
        if self._running:
            self._running.job.cancel()
            self._running = None


def _outdates(final: AsrRequest, running: AsrRequest) -> bool:
    """Whether the running transcription should be cancelled, so that the final one starts now."""
    if running.glance:
        # A glance that lacks only the sound's fading end is left to finish. It may show the sound
        # to be a backchannel, and so resume the reply sooner than a final transcript could.
        return (final.voiced_end - running.voiced_end) * FRAME_S > TUNING.fading_end_s
    return not running.final or running.span is not final.span or running.outgrown
