"""Runs the turn table on what each unit tells."""

from antiphon.engine.config import SessionConfig
from antiphon.engine.turns.end_of_turn import Pause, judge_pause
from antiphon.engine.turns.intent import intent_of
from antiphon.engine.turns.overlap import LAST_WORD_S, Overlap, judge_overlap
from antiphon.engine.turns.signals import OnInterruption, Step, Unit
from antiphon.engine.turns.table import Facts, State, transition


class TurnTaker:
    def __init__(self, config: SessionConfig, drafts: bool) -> None:
        self.config = config
        self.state = State.IDLE
        self._drafts = drafts

    @property
    def has_turn(self) -> bool:
        """The caller has the floor."""
        return self.state in (State.LISTENING, State.DRAFTING)

    @property
    def awaits_audio(self) -> bool:
        return self.state not in (State.IDLE, State.REPLYING)

    def step(self, unit: Unit, wait_s: float | None) -> Step | None:
        self.state, step = transition(self.state, self._facts(unit, wait_s))
        return step

    def _facts(self, unit: Unit, wait_s: float | None) -> Facts:
        floor, phrases, detection = unit.floor, self.config.phrases, self.config.turn_detection
        heard = unit.heard if detection else None
        ending, overlap = Pause.OPEN, Overlap.UNCLEAR
        if heard and detection and self.has_turn:
            drafts = self._drafts and self.config.answers_turns and not floor.replying
            ready = floor.draft_ready if drafts else None
            ending = judge_pause(heard, wait_s, detection, phrases, ready)
        elif heard and floor.replying:
            overlap = judge_overlap(heard, floor, phrases)
        closing = floor.question_ends_in_s < LAST_WORD_S
        return Facts(
            voice=heard is not None,
            ending=ending,
            overlap=overlap,
            replying=floor.replying,
            on_interruption=OnInterruption.DEFER if closing else floor.on_interruption,
            unanswered=(
                None
                if floor.unanswered is None
                else intent_of(floor.unanswered, phrases, floor.can_pick_up)
            ),
        )
