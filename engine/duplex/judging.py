"""Gets the cascade its verdicts on pauses and overlaps, from a user's judges or from the rules."""

import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TypeVar

from antiphon.engine.clock import Clock
from antiphon.engine.compute import Compute
from antiphon.engine.config import ReplySettings
from antiphon.engine.language.words import closing_question
from antiphon.engine.llm.base import Chat, with_user_turn
from antiphon.engine.turns.cues import Evidence
from antiphon.engine.turns.end_of_turn import semantic_wait
from antiphon.engine.turns.intent import Vocabulary
from antiphon.engine.turns.judges import EndOfTurnJudge, Overlap, OverlapJudge, Situation
from antiphon.engine.turns.smart_turn import SmartTurn

log = logging.getLogger(__name__)

T = TypeVar("T")

# The caller hears silence for as long as a judge thinks.
_PATIENCE_S = 1.0


@dataclass(frozen=True)
class Judges:
    """What the operator has added to the built-in rules."""

    end_of_turn: EndOfTurnJudge | None = None
    overlap: OverlapJudge | None = None
    smart_turn: SmartTurn | None = None


@dataclass(frozen=True)
class BuiltInEndOfTurn:
    """The default `EndOfTurnJudge`. It gathers the evidence, with the call's own chat."""

    chat: Chat
    reply: ReplySettings
    vocabulary: Vocabulary
    compute: Compute
    smart_turn: SmartTurn | None
    hesitancy: float

    async def judge_pause(self, situation: Situation) -> float:
        audio, due = situation.audio, situation.due
        request = self.reply.request(with_user_turn(situation.history, situation.text))
        completeness = await self.chat.completeness(request, due)
        turn_model = None
        if self.smart_turn:
            turn_model = await self.compute.run(partial(self.smart_turn.probability, audio), due)
        last = situation.history[-1] if situation.history else None
        question = closing_question(last.text) if last and last.role == "assistant" else ""
        evidence = Evidence(situation.text, completeness, turn_model, question, self.hesitancy)
        return semantic_wait(evidence, self.vocabulary)


async def ask_for_wait(
    own: EndOfTurnJudge | None, built_in: BuiltInEndOfTurn, situation: Situation, clock: Clock
) -> float:
    def usable(wait_s: object) -> bool:
        return isinstance(wait_s, Real) and 0 <= float(wait_s) < math.inf

    wait_s = await _ask(own.judge_pause, situation, usable, clock) if own else None
    return await built_in.judge_pause(situation) if wait_s is None else float(wait_s)


async def ask_for_overlap(own: OverlapJudge, situation: Situation, clock: Clock) -> Overlap | None:
    return await _ask(own.judge_overlap, situation, lambda each: isinstance(each, Overlap), clock)


async def _ask(
    judge: Callable[[Situation], Awaitable[T | None]],
    situation: Situation,
    usable: Callable[[object], bool],
    clock: Clock,
) -> T | None:
    """A judge that goes wrong must not cost the caller their turn."""
    with clock.timeout(_PATIENCE_S):
        try:
            verdict = await judge(situation)
        except Exception:
            log.exception("a turn judge failed, so the built-in rules decide")
            return None
        if verdict is None or usable(verdict):
            return verdict
        log.error("a turn judge returned %.60r, so the built-in rules decide", verdict)
        return None
    log.warning("a turn judge took over %g s, so the built-in rules decide", _PATIENCE_S)
    return None
