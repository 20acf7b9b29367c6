"""Where a replica can be reached from. Ray has no public interface for this.

If a release of Ray moves what is used here, replicas fail to start, and none runs unguarded.
"""

from typing import Any

import ray
from ray._common.network_utils import build_address
from ray.serve import context
from ray.serve._private import replica

from antiphon.realtime.settings import is_loopback


def proxy_host() -> str:
    """Asked of the cluster, as a setting could be out of step. It is fixed while Serve runs."""
    return str(context._get_global_client().http_config.host)


def confine_replica_port() -> None:
    """Keeps a loopback cluster on loopback. Call it from the replica's constructor.

    Once that returns, Ray opens a gRPC port into the replica on every interface, whatever address
    the node was given. What comes in there has not passed the proxy.
    """
    node = ray.util.get_node_ip_address()
    add_port = replica.add_port_to_grpc_server

    def add_loopback_port(server: Any, address: str) -> Any:
        return add_port(server, build_address(node, address.rpartition(":")[2]))

    if is_loopback(node):
        replica.add_port_to_grpc_server = add_loopback_port
