from types import SimpleNamespace

import pytest


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_full_replicas_are_offered_only_after_all_that_have_a_slot():
    # Imported here so that collecting other tests does not load Ray.
    from antiphon.realtime.ray.router import FREE_SLOTS, FreeSlotRouter

    full, free, new = (
        SimpleNamespace(routing_stats=stats) for stats in ({FREE_SLOTS: 0}, {FREE_SLOTS: 1}, {})
    )
    assert await FreeSlotRouter.choose_replicas(None, [full, free, new]) == [[free, new], [full]]
    assert await FreeSlotRouter.choose_replicas(None, [full]) == [[full]]
