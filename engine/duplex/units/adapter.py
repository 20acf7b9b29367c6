"""Puts a native duplex model behind the runner's interface.

The model alone decides when to speak. The turn table runs beside it on the ASR's transcript, for
what a model with one-second units is too slow to do: marking the caller's turns for the client,
and holding the reply at a speech onset.
"""

from dataclasses import dataclass

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.config import SessionConfig
from antiphon.engine.duplex.base import Capabilities, Step, Unit
from antiphon.engine.duplex.native import NativeInput, NativeModel, NativeOutput
from antiphon.engine.duplex.pumped.session import PATIENCE_S, PumpedSession
from antiphon.engine.duplex.pumped.turn import Turns
from antiphon.engine.jobs import Jobs
from antiphon.engine.turns.intent import Intent, intent_of
from antiphon.engine.turns.native_table import ModelSpeech, NativeFacts, native_rule
from antiphon.engine.turns.table import State
from antiphon.engine.turns.tuning import TUNING


@dataclass(frozen=True)
class NativeDuplex:
    model: NativeModel

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(self.model.period_s, own_audio=True, rewind=False, reads_prompt=False)

    def open(self, jobs: Jobs, config: SessionConfig) -> "NativeSession":
        return NativeSession(self.model, jobs, config)


class NativeSession(PumpedSession):
    """Lets the model speak between the caller's turns, and cuts it short when they interrupt."""

    def __init__(self, model: NativeModel, jobs: Jobs, config: SessionConfig) -> None:
        super().__init__(model, jobs, config, Turns())
        self._typed = ""
        self._units_submitted = 0
        self._interrupting = False
        """The next unit tells the model that it was cut short."""
        self._told_to_stop = False
        """The model must listen until the caller next speaks."""
        self._listened_s = 0.0

    @property
    def wants_silence(self) -> bool:
        speaking = any(not turn.ended for turn in self._speech)
        return speaking or self._answer_due or self._taker.awaits_audio

    def add_text(self, text: str) -> None:
        self._typed = f"{self._typed} {text}".strip()

    def interrupt(self) -> None:
        super().interrupt()
        self._interrupting = True

    def step(self, unit: Unit) -> Step | None:
        floor = unit.floor
        claimed = self._speech.follow(floor.writing)
        self._answer_due = floor.answer_due or (claimed and not self._speech[0].begun)
        if not self._answer_due or unit.heard:
            self._listened_s = 0.0
        if self._taker.has_turn or claimed:
            self._told_to_stop = False
        self._hear(unit, may_speak=self._taker.config.answers_turns or self._answer_due or claimed)
        return self._taker.step(unit, TUNING.unfinished_s) or self._decide(unit)

    def _decide(self, unit: Unit) -> Step | None:
        if unit.floor.replying or (rule := native_rule(self._facts(unit))) is None:
            return None
        if rule.speech is not ModelSpeech.KEEP:
            self.interrupt()
        if rule.speech is ModelSpeech.DROP_AND_MUTE:
            self._told_to_stop = True
        return Step(rule.reason, rule.decisions)

    def _facts(self, unit: Unit) -> NativeFacts:
        heard = unit.heard if self._taker.has_turn else None
        paused_on = None
        if heard and heard.settled and not heard.speaking:
            vocabulary = self._taker.vocabulary(unit)
            paused_on = intent_of(heard.text, vocabulary, False, unit.floor.since_question_s)
            if heard.failed:
                paused_on = Intent.REQUEST
        return NativeFacts(
            unanswered=self._taker.unanswered(unit) if self._taker.state is State.IDLE else None,
            waiting_speech_s=self._speech[0].spoken_s if self._speech else None,
            caller_has_floor=heard is not None,
            paused_on=paused_on,
        )

    def _hear(self, unit: Unit, may_speak: bool) -> None:
        # Silence is only there to keep the model going, which one that is behind does not need.
        if self._taker.config.transcribe_only or (unit.injected and self._pump.waiting):
            return
        for audio in self._whole_periods(unit):
            self._submit(audio, may_speak)

    def _submit(self, audio: Samples, may_speak: bool) -> None:
        config = self._taker.config
        warming_up = self._units_submitted < config.force_listen_units
        muted = self._told_to_stop or self._interrupting or warming_up
        unit = NativeInput(audio, muted or not may_speak, self._interrupting, self._typed)
        self._pump.submit(unit, config.reply)
        self._units_submitted += 1
        self._interrupting = False
        self._typed = ""

    def _stepped(self, output: NativeOutput) -> None:
        if not output.listen and (output.text or output.audio is not None):
            self._speech.open_turn().add(output.text, output.audio)
        if self._speech and self._speech[-1].begun and (output.listen or output.end_of_turn):
            self._speech[-1].end()
        elif self._answer_due and not self._pump.waiting:
            self._listened_s += self._period_s
            if self._listened_s >= PATIENCE_S and not (self._speech and self._speech[-1].begun):
                self._speech.open_turn().end(f"the model chose to listen for {PATIENCE_S:g} s")
