"""Puts a continuous duplex model behind the runner's interface.

The model hears the caller while it speaks, and stops or goes on as it sees fit. So its speech is
never held or cut for the caller's voice, and starts whoever has the floor: a response is only a
label on a stretch of the stream. The turn table runs beside it, to mark the caller's turns.
"""

from dataclasses import dataclass, replace

from antiphon.engine.config import SessionConfig
from antiphon.engine.duplex.base import Capabilities, Decision, Floor, Step, Unit
from antiphon.engine.duplex.continuous import ContinuousModel
from antiphon.engine.duplex.frames.labels import Labelled
from antiphon.engine.duplex.native import NativeInput, NativeOutput
from antiphon.engine.duplex.pumped.session import PATIENCE_S, PumpedSession
from antiphon.engine.duplex.pumped.turn import Turns
from antiphon.engine.jobs import Failure, Jobs
from antiphon.engine.turns.tuning import TUNING

_JITTER_S = 0.16
"""Frames come as the client's audio does. This covers chunks of up to 200 ms."""
_MUTE_S = 1.0
"""After a cancelled response the model is kept silent for this long, so that it really stops."""
_STALE_S = 2.5
"""Speech that has waited this long behind a scripted line is dropped."""
_RETRY_AFTER_S = 5.0


@dataclass(frozen=True)
class ContinuousDuplex:
    model: ContinuousModel

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(self.model.period_s, own_audio=True, rewind=False, reads_prompt=False)

    def open(self, jobs: Jobs, config: SessionConfig) -> "ContinuousSession":
        return ContinuousSession(self.model, jobs, config)


class ContinuousSession(PumpedSession):
    """Keeps the model's stream going, and opens a response whenever there is speech in it."""

    def __init__(self, model: ContinuousModel, jobs: Jobs, config: SessionConfig) -> None:
        super().__init__(Labelled(model), jobs, config, Turns(_JITTER_S))
        self._clock = jobs.clock
        self._started = False
        """The stream starts with the first audio or request, by when the prompt has been set."""
        self._muted_frames = config.force_listen_units
        self._retry_at = 0.0
        self._silent_s = 0.0
        """For how many seconds of frames the model has not given an answer that is due."""
        self._offered = False
        """The runner has been told to speak since the last frame, and may have declined."""

    @property
    def wants_silence(self) -> bool:
        streaming = self._started and not self._taker.config.transcribe_only
        return streaming or self._taker.awaits_audio

    def configure(self, config: SessionConfig) -> None:
        super().configure(config)
        if config.transcribe_only:
            self._pump.close()
        if not self._started:
            self._muted_frames = config.force_listen_units

    def add_text(self, text: str) -> None:
        """These models hear audio only."""

    def interrupt(self) -> None:
        super().interrupt()
        self._muted_frames = round(_MUTE_S / self._period_s)

    def step(self, unit: Unit) -> Step | None:
        floor = unit.floor
        claimed = self._speech.follow(floor.writing)
        self._answer_due = not self._speech[0].begun if claimed else floor.answer_due
        if not self._answer_due:
            self._silent_s = 0.0
        self._started = self._started or self._answer_due or bool(len(unit.audio))
        self._hear(unit, may_speak=self._taker.config.answers_turns or self._answer_due or claimed)
        # Shown an empty floor, the turn table has no reply to hold or to cut.
        return self._taker.step(replace(unit, floor=Floor()), TUNING.unfinished_s) or self._decide(
            floor
        )

    def _decide(self, floor: Floor) -> Step | None:
        waiting = self._speech[0] if self._speech and not self._speech[0].claimed else None
        if waiting and waiting.spoken_s > _STALE_S and (floor.replying or self._offered):
            self.interrupt()
        elif waiting and not (floor.replying or self._offered):
            self._offered = True
            return Step("model", (Decision.SPEAK,))
        elif floor.unanswered is not None and not floor.replying and self._silent_s >= PATIENCE_S:
            # The model may have answered before the turn was over, or chosen not to.
            self._silent_s = 0.0
            return Step("model", (Decision.STAY_SILENT,))
        return None

    def _hear(self, unit: Unit, may_speak: bool) -> None:
        config = self._taker.config
        # Silence is only there to keep the model going, which one that is behind does not need.
        behind = unit.injected and self._pump.waiting > 1
        if config.transcribe_only or behind or self._clock.now() < self._retry_at:
            return
        for audio in self._whole_periods(unit):
            muted = self._muted_frames > 0 or not may_speak
            self._pump.submit(NativeInput(audio, muted), config.reply)
            self._muted_frames = max(0, self._muted_frames - 1)

    def _stepped(self, output: NativeOutput) -> None:
        self._offered = False
        if not output.listen:
            self._speech.open_turn().add(output.text, output.audio)
        elif self._answer_due:
            self._silent_s += self._period_s
        if not self._speech:
            return
        latest = self._speech[-1]
        if latest.begun and (output.listen or output.end_of_turn):
            latest.end()
        elif not latest.begun and self._silent_s >= PATIENCE_S:
            latest.end(f"the model stayed silent for {PATIENCE_S:g} s")

    def _failed(self, failure: Failure) -> None:
        # Without a wait, every frame would try again and report the same failure.
        self._retry_at = self._clock.now() + _RETRY_AFTER_S
        self._offered = False
        super()._failed(failure)
