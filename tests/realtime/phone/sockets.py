"""A carrier and an agent on real sockets, for servers that run in processes of their own."""

import asyncio
import json
from contextlib import asynccontextmanager

from websockets.asyncio.client import connect

from tests.realtime.phone.carrier import AGENTS, STARTS


def agent_on(url, key):
    headers = {"Authorization": f"Bearer {key}"}
    return connect(url.replace("http", "ws") + AGENTS, additional_headers=headers, proxy=None)


@asynccontextmanager
async def telephone(url, token):
    stream = f"{url.replace('http', 'ws')}/v1/phone/telnyx?token={token}"
    async with connect(stream, proxy=None, max_queue=None) as phone:
        await phone.send(json.dumps({"event": "start", "start": STARTS["telnyx"]}))
        yield phone


async def until_audio(phone):
    async with asyncio.timeout(10):
        while json.loads(await phone.recv())["event"] != "media":
            pass
