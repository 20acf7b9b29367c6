"""The part of a session that is the same for every model that makes its own audio."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.compute import Due
from antiphon.engine.config import SessionConfig
from antiphon.engine.duplex.base import ReplyPart, Unit
from antiphon.engine.duplex.native import NativeModel, NativeOutput
from antiphon.engine.duplex.pumped.pump import NativePump
from antiphon.engine.duplex.pumped.turn import Turns
from antiphon.engine.jobs import Failure, Jobs
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.turns.taker import TurnTaker

PATIENCE_S = 8.0
"""How long the model may stay silent when an answer is due, before that counts as a failure."""


class PumpedSession(ABC):
    """Cuts the caller's audio to the model's period, and keeps the model's speech for a reply.

    A subclass is the policy: when the model may speak, and when its speech becomes a response.
    """

    def __init__(
        self, model: NativeModel, jobs: Jobs, config: SessionConfig, speech: Turns
    ) -> None:
        self._period_s = model.period_s
        self._taker = TurnTaker(config, answers=False)
        self._pump = NativePump(model, jobs, self._stepped, self._failed)
        self._speech = speech
        self._audio = silence()
        self._has_history = False
        self._answer_due = False

    @property
    def buffered_s(self) -> float:
        return len(self._audio) / INPUT_RATE

    @property
    def backlog_s(self) -> float:
        return self._pump.waiting * self._period_s

    def configure(self, config: SessionConfig) -> None:
        old, new = self._taker.config.reply, config.reply
        same_voice = old.speech.ref_audio is new.speech.ref_audio
        # The prompt and the voice are fixed when the model starts, and starting again forgets all.
        if not (self._has_history or (same_voice and old.instructions == new.instructions)):
            self._pump.close()
        self._taker.config = config

    def remember(self, history: tuple[Message, ...]) -> None:
        self._has_history = self._has_history or bool(history)

    def interrupt(self) -> None:
        self._speech.clear()
        self._pump.ignore_pending_output()

    def reply(self, request: ChatRequest, due: Due) -> AsyncGenerator[ReplyPart]:
        return self._speech.claim().parts()

    def _whole_periods(self, unit: Unit) -> list[Samples]:
        """Takes the unit's audio. What is short of a period waits, and silence only fills it up."""
        size = round(self._period_s * INPUT_RATE)
        audio = np.concatenate([self._audio, unit.audio]) if len(unit.audio) else self._audio
        if unit.injected:
            audio = audio[:size]
        end = len(audio) // size * size
        self._audio = audio[end:]
        return [audio[start : start + size] for start in range(0, end, size)]

    @abstractmethod
    def _stepped(self, output: NativeOutput) -> None: ...

    def _failed(self, failure: Failure) -> None:
        if self._answer_due or (self._speech and not self._speech[-1].ended):
            self._speech.open_turn().end(failure.message)
