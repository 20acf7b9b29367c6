"""Which stages keep failing, as seen by all the calls together."""

from dataclasses import dataclass

import anyio

_FAILURES_IN_A_ROW = 2
# A server that is marked unwell may get no more calls to prove itself with.
_FORGOTTEN_AFTER_S = 60.0


@dataclass(frozen=True)
class _Streak:
    count: int
    last_at: float


class StageHealth:
    """Owns each stage's run of failures. One success ends the run, and so does a quiet minute."""

    def __init__(self) -> None:
        self._streaks: dict[str, _Streak] = {}

    def failed(self, stage: str) -> None:
        earlier = self._streaks.get(stage)
        self._streaks[stage] = _Streak(earlier.count + 1 if earlier else 1, anyio.current_time())

    def worked(self, stage: str) -> None:
        self._streaks.pop(stage, None)

    def failing(self) -> list[str]:
        since = anyio.current_time() - _FORGOTTEN_AFTER_S
        return sorted(
            stage
            for stage, streak in self._streaks.items()
            if streak.count >= _FAILURES_IN_A_ROW and streak.last_at > since
        )
