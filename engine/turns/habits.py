"""Learns how often one caller pauses without having finished."""

from antiphon.engine.turns.signals import Decision, Heard, Step

_LONG_PAUSE_S = 0.5
_TURNS_ASSUMED = 3
"""A new caller counts as one who has ended this many turns cleanly, so one pause proves little."""


class Habits:
    """Counts one caller's turns, and those among them that had a long pause inside."""

    def __init__(self) -> None:
        self._turns = _TURNS_ASSUMED
        self._hesitant_turns = 0
        self._has_hesitated = False
        """In the open turn."""
        self._pausing = False

    @property
    def hesitancy(self) -> float:
        return self._hesitant_turns / self._turns

    def went_on(self) -> None:
        self._hesitant_turns += not self._has_hesitated
        self._turns += not self._has_hesitated
        self._has_hesitated = True

    def ended(self) -> None:
        self._turns += not self._has_hesitated
        self._has_hesitated = False

    def watch(self, turn: Heard | None, step: Step | None) -> None:
        """`turn` is the open utterance, if the caller has the floor."""
        decisions = step.decisions if step else ()
        if (turn and turn.speaking and self._pausing) or Decision.TAKE_BACK in decisions:
            self.went_on()
        if Decision.END_TURN in decisions:
            self.ended()
        # Everybody pauses between the groups of a number, and between spelled letters.
        in_prose = turn is not None and turn.text.rstrip(".,…")[-1:].islower()
        self._pausing = bool(turn and in_prose and turn.quiet_s >= _LONG_PAUSE_S)
