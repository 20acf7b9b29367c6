"""SIPp places short calls by the hundred: does the server's memory level off?"""

import asyncio
from urllib.parse import urlsplit

from benchmarks.soak.harness import VITALS, print_table, running_server
from tests.e2e.sip.peers import sipp

_BATCH = 400
_SLOTS = 40


async def run(batches: int) -> None:
    async with running_server("cascade", _SLOTS) as server:
        rows = [("At the start", *(await server.read()).vitals())]
        folder = server.log_path.parent
        for batch in range(1, batches + 1):
            await asyncio.to_thread(sipp, urlsplit(server.url).port, _BATCH, folder)
            rows.append((f"After {batch * _BATCH} calls", *(await server.settled()).vitals()))
        print_table(("Server at rest", *VITALS), rows)
        print(f"Tracebacks: {server.tracebacks()}.\n")
