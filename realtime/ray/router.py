"""Sends each request to a replica that has a session slot free."""

from ray.serve.request_router import FIFOMixin, PendingRequest, RequestRouter, RunningReplica

FREE_SLOTS = "free_slots"


class FreeSlotRouter(FIFOMixin, RequestRouter):  # type: ignore[misc]
    """Ray's own router weighs two replicas drawn by chance, and both may be full."""

    async def choose_replicas(
        self,
        candidate_replicas: list[RunningReplica],
        pending_request: PendingRequest | None = None,
    ) -> list[list[RunningReplica]]:
        """Groups the replicas by preference. Ray takes the least busy of the first group.

        Full replicas form a last group, since they can tell the caller why there is no room.
        """
        if pending_request:
            pending_request.routing_context.should_backoff = True
        free = []
        full = []
        for replica in candidate_replicas:
            # One that has not reported yet has only just started.
            if replica.routing_stats.get(FREE_SLOTS, 1) > 0:
                free.append(replica)
            else:
                full.append(replica)
        return [rank for rank in (free, full) if rank]
