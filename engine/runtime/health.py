"""Which stages keep failing, as seen by all the calls together."""

import anyio

_FAILURES_IN_A_ROW = 2
# A server that is marked unwell may get no more calls to prove itself with.
_FORGOTTEN_AFTER_S = 60.0


class StageHealth:
    """Counts each stage's failures in a row. One success ends a run, and so does a quiet minute."""

    def __init__(self) -> None:
        self._streaks: dict[str, tuple[int, float]] = {}
        """By stage: the count, and the time of the last failure."""

    def failed(self, stage: str) -> None:
        count, _ = self._streaks.get(stage, (0, 0.0))
        self._streaks[stage] = (count + 1, anyio.current_time())

    def worked(self, stage: str) -> None:
        self._streaks.pop(stage, None)

    def failing(self) -> list[str]:
        since = anyio.current_time() - _FORGOTTEN_AFTER_S
        return sorted(
            stage
            for stage, (count, last_at) in self._streaks.items()
            if count >= _FAILURES_IN_A_ROW and last_at > since
        )
