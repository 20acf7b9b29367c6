from types import SimpleNamespace

import pytest

from antiphon.realtime.ray_router import FREE_SLOTS, FreeSlotRouter


@pytest.mark.anyio
async def test_full_replicas_are_offered_only_after_all_that_have_a_slot():
    full, free, new = (
        SimpleNamespace(routing_stats=stats) for stats in ({FREE_SLOTS: 0}, {FREE_SLOTS: 1}, {})
    )
    assert await FreeSlotRouter.choose_replicas(None, [full, free, new]) == [[free, new], [full]]
    assert await FreeSlotRouter.choose_replicas(None, [full]) == [[full]]
