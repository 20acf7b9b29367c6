"""The directory of a deployment's replicas, in Ray's own key-value store.

Whoever can read that store can already run code on the cluster.
"""

import json
from dataclasses import astuple

import anyio.to_thread
import ray
from ray import serve
from ray.experimental import internal_kv

from antiphon.realtime.cluster.siblings import Address


class ReplicaDirectory:
    def __init__(self) -> None:
        self.place: str = ray.util.get_node_ip_address()
        context = serve.get_replica_context()
        # The key is the whole address, so that one request lists them all.
        self._prefix = json.dumps(["antiphon", context.app_name, context.deployment]).encode()

    async def add(self, address: Address) -> None:
        await anyio.to_thread.run_sync(internal_kv._internal_kv_put, self._key(address), b"1")

    async def remove(self, address: Address) -> None:
        await anyio.to_thread.run_sync(internal_kv._internal_kv_del, self._key(address))

    async def addresses(self) -> list[Address]:
        keys = await anyio.to_thread.run_sync(internal_kv._internal_kv_list, self._prefix)
        return [Address(*json.loads(key.removeprefix(self._prefix))) for key in keys]

    def _key(self, address: Address) -> bytes:
        return self._prefix + json.dumps(astuple(address)).encode()
