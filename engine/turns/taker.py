"""Runs the turn table on what each unit tells."""

from antiphon.engine.config import SessionConfig
from antiphon.engine.turns.end_of_turn import DraftState, Pause, judge_pause
from antiphon.engine.turns.intent import Intent, Vocabulary, intent_of
from antiphon.engine.turns.overlap import Overlap, follow_verdict, is_going_on, judge_overlap
from antiphon.engine.turns.signals import Floor, OnInterruption, Step, Unit
from antiphon.engine.turns.table import Facts, State, transition
from antiphon.engine.turns.tuning import TUNING


class TurnTaker:
    """Gathers the facts from the judges at each step, and moves one call through the turn table."""

    def __init__(self, config: SessionConfig, answers: bool) -> None:
        """Without `answers` the table only marks turns, and the model decides when to speak."""
        self.config = config
        self.state = State.IDLE
        self._answers = answers
        self._language: str | None = None

    @property
    def has_turn(self) -> bool:
        """The caller has the floor."""
        return self.state in (State.LISTENING, State.DRAFTING)

    @property
    def awaits_audio(self) -> bool:
        return self.state not in (State.IDLE, State.REPLYING)

    def vocabulary(self, unit: Unit) -> Vocabulary:
        """A finished turn is judged in the language that it was last heard in."""
        language = unit.heard.language if unit.heard else self._language
        return Vocabulary.of(self.config.phrases, language)

    def unanswered(self, unit: Unit) -> Intent | None:
        floor = unit.floor
        if floor.unanswered is None:
            return None
        vocabulary = self.vocabulary(unit)
        return intent_of(floor.unanswered, vocabulary, floor.can_pick_up, floor.since_question_s)

    def step(self, unit: Unit, wait_s: float | None, verdict: Overlap | None = None) -> Step | None:
        """`verdict` is that of a user's overlap judge. Without one, the rules are asked."""
        if unit.heard:
            self._language = unit.heard.language
        self.state, step = transition(self.state, self._facts(unit, wait_s, verdict))
        return step

    def _facts(self, unit: Unit, wait_s: float | None, verdict: Overlap | None) -> Facts:
        floor = unit.floor
        detection = self.config.turn_detection
        heard = unit.heard if detection else None
        pause = Pause.OPEN
        overlap = Overlap.UNCLEAR
        going_on = False
        if heard and detection and self.has_turn:
            pause = judge_pause(heard, wait_s, detection, self.vocabulary(unit), self._draft(floor))
        elif heard and floor.replying:
            vocabulary = self.vocabulary(unit)
            if verdict:
                overlap = follow_verdict(verdict, heard)
            else:
                overlap = judge_overlap(heard, floor, vocabulary)
            going_on = overlap is Overlap.INTERRUPTION and is_going_on(heard, floor, vocabulary)
        question_is_ending = floor.question_ends_in_s < TUNING.last_word_s
        return Facts(
            voice=heard is not None,
            pause=pause,
            overlap=overlap,
            replying=floor.replying,
            on_interruption=OnInterruption.DEFER if question_is_ending else floor.on_interruption,
            unanswered=self.unanswered(unit) if self._answers else None,
            cut_a_reply=floor.cut_by_caller and floor.can_pick_up and self.config.answers_turns,
            going_on=going_on,
        )

    def _draft(self, floor: Floor) -> DraftState:
        if floor.replying or not (self._answers and self.config.answers_turns and floor.may_draft):
            return DraftState.NOT_WANTED
        return DraftState.READY if floor.draft_ready else DraftState.NOT_READY
