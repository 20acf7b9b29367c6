"""Loads the turn judges that the settings name."""

from contextlib import AsyncExitStack
from typing import Any

from antiphon.engine.backend import load_in_thread
from antiphon.engine.compute import Compute
from antiphon.engine.duplex.judging import Judges
from antiphon.engine.loading.plugins import checked, open_backend
from antiphon.engine.settings import EngineSettings
from antiphon.engine.turns.judges import EndOfTurnJudge, OverlapJudge
from antiphon.engine.turns.smart_turn import SmartTurn, find_model


async def open_judges(settings: EngineSettings, compute: Compute, stack: AsyncExitStack) -> Judges:
    # One model may make both judgements, and is then loaded once.
    paths = dict.fromkeys(filter(None, (settings.end_of_turn_judge, settings.overlap_judge)))
    made = {
        path: await stack.enter_async_context(open_backend("judge", path, settings, compute))
        for path in paths
    }

    def judge(path: str | None, protocol: type) -> Any:
        return checked(path, made[path], protocol) if path else None

    smart_turn = None
    if settings.smart_turn:
        file = await load_in_thread(find_model, settings.smart_turn)
        smart_turn = SmartTurn(file, compute.threads)
    return Judges(
        judge(settings.end_of_turn_judge, EndOfTurnJudge),
        judge(settings.overlap_judge, OverlapJudge),
        smart_turn,
    )
