"""Splits the time from the caller's last sound to a reply's first among the stages."""

from dataclasses import dataclass

from antiphon.engine.session.hearing.utterance import Utterance
from antiphon.engine.session.speaking.response import Response


@dataclass
class _Turn:
    ended_at: float
    utterance: Utterance | None = None
    """None if the client, and not the caller's voice, began the turn."""
    llm_s: float = 0.0
    """The seconds that the LLM spent on writing tool calls."""
    tool_s: float | None = None
    called_at: float | None = None
    reported: bool = False


class TurnTimer:
    """Times the latest turn. It reports at the first audio, and again at the first after a tool."""

    def __init__(self) -> None:
        self._turn: _Turn | None = None

    def turn_ended(self, utterance: Utterance) -> None:
        self._turn = _Turn(utterance.ended_at, utterance) if utterance.ended_at else None

    def forget(self) -> None:
        self._turn = None

    def tool_called(self, response: Response, now: float) -> None:
        turn = self._turn
        if turn and turn.called_at is not None:
            return
        if turn is None or (turn.reported and not response.playback.sent_s):
            turn = _Turn(response.generation.began_at, reported=True)
            self._turn = turn
        turn.llm_s += now - _began_at(response, turn)
        turn.called_at = now

    def tools_answered(self, now: float) -> None:
        if (turn := self._turn) and turn.called_at is not None:
            turn.tool_s = (turn.tool_s or 0.0) + now - turn.called_at
            turn.called_at = None
            turn.reported = False

    def first_audio(self, response: Response, now: float) -> dict[str, float] | None:
        """Seconds that add up to the whole, or None if this audio answers no turn.

        `endpoint` is the time when no model was the cause: the chunk on its way, and the wait
        for the pause to grow long enough.
        """
        turn = self._turn
        if turn is None or turn.reported or not response.request.in_history:
            return None
        turn.reported = True
        generation = response.generation
        asr_s = 0.0
        if utterance := turn.utterance:
            asr_s = utterance.asr_ended_at - max(utterance.asr_began_at, utterance.ended_at)
        llm_s = (generation.ready_at or now) - _began_at(response, turn) - generation.voice_s
        if turn.tool_s is not None:
            llm_s += turn.llm_s
        stages = {"asr": max(0.0, asr_s), "llm": max(0.0, llm_s), "tts": generation.voice_s}
        if turn.tool_s is not None:
            stages["tool"] = turn.tool_s
        return {"endpoint": max(0.0, now - turn.ended_at - sum(stages.values())), **stages}


def _began_at(response: Response, turn: _Turn) -> float:
    """When the LLM's time began. For a draft that is the end of ASR, which it follows at once."""
    if response.was_draft and turn.utterance:
        return turn.utterance.asr_ended_at
    return response.generation.began_at
