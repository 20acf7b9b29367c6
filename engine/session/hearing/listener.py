"""The caller's side of a session: finds utterances in the frames and has them transcribed."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from antiphon.engine.asr.base import Recognition, Recognizer, recognize
from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.audio.vad import FRAME_S
from antiphon.engine.config import SessionConfig, TurnDetection
from antiphon.engine.duplex.base import Heard
from antiphon.engine.jobs import Failure, Job, Jobs
from antiphon.engine.runtime.urgency import CALLER_WAITS_S, SPARE_TIME_S, due_in
from antiphon.engine.session import outputs
from antiphon.engine.session.hearing.front_end import Frame
from antiphon.engine.session.hearing.utterance import PAUSE, Reading, Utterance, frames_in

_ONSET = 2
"""Voiced frames in a row that start speech."""
_HYSTERESIS = 0.7
# Voice detection is late on soft sounds such as "s" and "f", so ASR hears more than the padding.
_SOFT_ONSET_S = 0.1
_PARTIAL_EVERY, _PARTIAL_OVER_REPLY = frames_in(0.9), frames_in(0.7)


class Listener:
    def __init__(
        self,
        recognizer: Recognizer,
        jobs: Jobs,
        config: SessionConfig,
        emit: outputs.Emit,
        transcribed: Callable[[Utterance], None],
    ) -> None:
        self.config = config
        self.utterance: Utterance | None = None
        self.position_s = 0.0
        """How much audio the client has sent."""
        self._recognizer, self._jobs, self._emit = recognizer, jobs, emit
        self._transcribed = transcribed
        self._closed: deque[Utterance] = deque()
        self._lead_in: list[Frame] = []
        self._rising = 0
        self._quiet = PAUSE
        self._injected_s = 0.0
        self._reading: tuple[Job, Reading, Utterance] | None = None

    @property
    def backlog_s(self) -> float:
        waiting = [*self._closed, self.utterance] if self.utterance else self._closed
        return sum(utterance.unread_s for utterance in waiting)

    @property
    def _detection(self) -> TurnDetection:
        return self.config.turn_detection or TurnDetection()

    @property
    def _pausing(self) -> bool:
        return self._quiet >= PAUSE or self._injected_s > 0

    def heard(self) -> Heard | None:
        if (utterance := self.utterance) is None:
            return None
        return Heard(
            speaking=not self._pausing,
            # A frame that may be the start of more speech must not be the one to end the turn.
            quiet_s=(self._quiet - self._rising) * FRAME_S + self._injected_s,
            length_s=utterance.end_s - utterance.start_s,
            read_s=utterance.read_s,
            text=utterance.text,
            confidence=utterance.confidence,
            settled=utterance.settled,
            recent_audio=utterance.recent_audio,
        )

    def hear(self, frame: Frame, captured_at: float) -> None:
        self.position_s += FRAME_S
        self._injected_s = 0.0
        threshold = self._detection.threshold
        self._rising = self._rising + 1 if frame.voice >= threshold and not frame.may_be_echo else 0
        going_on = self._quiet < PAUSE and frame.voice >= threshold * _HYSTERESIS
        voiced = going_on or self._rising >= _ONSET
        self._quiet = 0 if voiced else self._quiet + 1
        if voiced:
            self._rising = 0
            if self.utterance is None:
                self.utterance = Utterance(self._lead_in, self.position_s - _ONSET * FRAME_S)
                self._lead_in = []
            self.utterance.end_s, self.utterance.ended_at = self.position_s, captured_at
        if self.utterance:
            self.utterance.add(frame, voiced)
        if not voiced:
            kept = math.ceil((self._detection.padding_s + _SOFT_ONSET_S) / FRAME_S) + _ONSET
            self._lead_in = [*self._lead_in[1 - kept :], frame]

    def hear_silence(self, seconds: float, tail: Samples) -> None:
        """Lengthens the pause. Only `tail`, the end of what was really sent, counts as audio."""
        self.position_s += len(tail) / INPUT_RATE
        if self.utterance and len(tail):
            self.utterance.add(Frame(tail, 0.0), voiced=False)
        self._injected_s += seconds

    def announce(self, again: bool = False) -> None:
        if self.utterance and (again or not self.utterance.announced):
            self.utterance.announced = True
            start_s = max(0.0, self.utterance.start_s - self._detection.padding_s)
            self._emit(outputs.SpeechStarted(self.utterance.item_id, start_s))

    def close(self, tail: Samples | None = None) -> Utterance:
        """Ends the turn. It is reported as transcribed later, even if it had no speech."""
        tail = silence() if tail is None else tail
        self.position_s += len(tail) / INPUT_RATE
        utterance = self._release() or Utterance([], self.position_s)
        utterance.close(tail)
        self._closed.append(utterance)
        return utterance

    def discard(self, tail: Samples | None = None) -> None:
        if tail is not None:
            self.position_s += len(tail) / INPUT_RATE
            self._lead_in = []
        if self._reading and self._reading[2] is self.utterance:
            self._stop_reading()
        self._release()

    def transcribe(self, over_reply: bool) -> None:
        """Reports what is known, and keeps the recognizer at the most useful work."""
        while self._closed and self._closed[0].settled:
            done = self._closed.popleft()
            self._report(done, done.text)
            self._transcribed(done)
        utterance = self._closed[0] if self._closed else self.utterance
        if utterance is None:
            return
        if utterance.announced or utterance.closed or not self.config.turn_detection:
            self._report(utterance, utterance.confirmed)
        deciding = over_reply and not utterance.announced and not utterance.text
        every = _PARTIAL_OVER_REPLY if deciding else _PARTIAL_EVERY
        reading = utterance.next_reading(self._pausing, every)
        if reading and self._reading:
            running = self._reading[1]
            outdated = not running.final or running.voiced_end != reading.voiced_end
            if reading.final and outdated:
                self._stop_reading()
        if reading and not self._reading:
            self._start_reading(utterance, reading, urgent=reading.final or deciding)

    def _release(self) -> Utterance | None:
        utterance, self.utterance = self.utterance, None
        if utterance and utterance.announced:
            end_s = min(self.position_s, utterance.end_s + self._reported_silence_s())
            self._emit(outputs.SpeechStopped(utterance.item_id, end_s))
        self._quiet, self._rising = max(self._quiet, PAUSE), 0
        return utterance

    def _reported_silence_s(self) -> float:
        return PAUSE * FRAME_S if self._detection.semantic else self._detection.silence_s

    def _report(self, utterance: Utterance, text: str) -> None:
        if len(text) > len(utterance.reported):
            self._emit(outputs.TranscriptDelta(utterance.item_id, text[len(utterance.reported) :]))
            utterance.reported = text

    def _start_reading(self, utterance: Utterance, reading: Reading, urgent: bool) -> None:
        clock = self._jobs.clock
        guess = reading.segment.hypothesis
        options = replace(self.config.transcription, previous=utterance.finished, guess=guess)
        due = due_in(clock, CALLER_WAITS_S if urgent else SPARE_TIME_S)
        utterance.reading_began = clock.now()

        def done(recognition: Recognition) -> None:
            self._reading, utterance.reading_ended = None, clock.now()
            utterance.apply(reading, recognition)

        def failed(failure: Failure) -> None:
            if reading.final:
                utterance.failure = failure
            done(Recognition(reading.segment.words.text))

        job = self._jobs.start(
            "asr", lambda: recognize(self._recognizer, reading.audio(), options, due), done, failed
        )
        self._reading = job, reading, utterance

    def _stop_reading(self) -> None:
        if self._reading:
            self._reading[0].cancel()
            self._reading = None
