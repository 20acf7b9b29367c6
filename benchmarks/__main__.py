"""The speed figures: a turn by stage, calls that share a server, and a crowd on one event loop."""

import asyncio
from pathlib import Path

import click

from benchmarks import sharing, turn_latency
from benchmarks.soak import crowd
from tests.server_process import server_process


@click.command(help=__doc__, params=turn_latency.main.params)
def main(requests: tuple[Path, ...], limit: int, picture: Path) -> None:
    asyncio.run(turn_latency.run(requests, limit, picture))
    with server_process() as server:
        clips = min(limit, sharing.CLIPS)
        asyncio.run(sharing.run(server.http_url, sharing.PARTS, requests, clips, sharing.CALLERS))
    asyncio.run(crowd.run(("cascade",), sessions=(100, 200), seconds=10, front_end=False))


if __name__ == "__main__":
    main()
