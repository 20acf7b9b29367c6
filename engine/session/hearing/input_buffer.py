"""The input audio buffer, as a client that commits turns by hand sees it."""

from antiphon.engine.session.commands import Cause, Refused


class InputBuffer:
    """Tells whether a client's commit has anything to commit. The listener keeps the audio."""

    def __init__(self) -> None:
        self._has_audio = False
        self._detected_turn: str | None = None

    def audio_arrived(self) -> None:
        self._has_audio = True

    def turn_detected(self, item_id: str) -> None:
        """Turn detection has committed this item without being asked."""
        self._detected_turn = item_id

    def clear(self) -> None:
        self._has_audio = False
        self._detected_turn = None

    def commit(self, utterance_open: bool, may_repeat: bool) -> str | None:
        """Returns the item's id if turn detection has already committed the same speech."""
        repeated = None if utterance_open else self._detected_turn
        if not (self._has_audio or utterance_open) or (repeated and not may_repeat):
            raise Refused(Cause.NOTHING_TO_COMMIT, "the input audio buffer is empty")
        self.clear()
        return repeated
