"""Turns the `args` of a Ray Serve application into a replica's settings and resources."""

from collections.abc import Mapping
from typing import Any

from pydantic import SecretStr, ValidationError

from antiphon.engine.errors import SetupError
from antiphon.engine.loading import MOST_THREADS
from antiphon.realtime.settings import ServerSettings, is_loopback

_KEYS = [
    name
    for name, field in ServerSettings.model_fields.items()
    if field.annotation == SecretStr | None
]
_SET_ELSEWHERE = {
    "host": "set http_options.host",
    "port": "set http_options.port",
    "tls_cert": "set http_options.ssl_certfile",
    "tls_key": "set http_options.ssl_keyfile",
    "workers": "each replica is one process, so run more replicas",
    "duplex_gpus": "Ray deals out the GPUs, so run one replica for each",
    **{name: f"Ray displays args, so set ANTIPHON_{name.upper()} on every node" for name in _KEYS},
}


def settings_from(args: Mapping[str, Any]) -> ServerSettings:
    """What all replicas have in common."""
    return _validated(_named(args))


def replica_settings(
    args: Mapping[str, Any], environment: Mapping[str, str], proxy_host: str, cpus: float
) -> ServerSettings:
    """Adds the node's keys, the replica's share of its cores, and the address that is exposed."""
    values = _named(args)
    values |= {name: key for name in _KEYS if (key := environment.get(f"ANTIPHON_{name.upper()}"))}
    common = _validated(values)
    if not (is_loopback(proxy_host) or common.api_key or common.allow_unauthenticated):
        raise SetupError(
            f"Ray Serve listens on {proxy_host}, where anyone who can reach a node could use the "
            "server; set ANTIPHON_API_KEY on every node, or allow_unauthenticated in args if "
            "that is meant"
        )
    # Left alone, each replica would take all of the node's cores for its own.
    cores = max(1, int(cpus))
    threads = common.threads or min(cores, MOST_THREADS)
    lanes = common.lanes or max(1, cores // threads)
    return _validated(values | {"host": proxy_host, "threads": threads, "lanes": lanes})


def replica_resources(settings: ServerSettings) -> dict[str, float]:
    return {
        "num_cpus": (settings.threads or 2) * (settings.lanes or 1),
        "num_gpus": int("cuda" in (settings.device, settings.asr_device)),
    }


def _named(args: Mapping[str, Any]) -> dict[str, Any]:
    values = {name.replace("-", "_"): value for name, value in args.items()}
    for name in values:
        if remedy := _SET_ELSEWHERE.get(name):
            raise SetupError(f"{name} cannot be given in args: {remedy}")
    return values


def _validated(values: dict[str, Any]) -> ServerSettings:
    try:
        return ServerSettings.model_validate(values)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'args'}: {problem['msg']}"
            for problem in error.errors()
        ]
        # Pydantic's own message quotes its input, keys and all.
        raise SetupError("invalid setting: " + "; ".join(problems)) from None
