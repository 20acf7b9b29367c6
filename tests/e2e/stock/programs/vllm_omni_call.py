"""One turn with vLLM-Omni's client, whose socket breaks in the middle of the reply."""

import asyncio
import importlib.util
import json
import sys
from pathlib import Path

import websockets

# The package's __init__ imports vLLM, which its clients have no use for.
sys.modules["vllm_omni"] = importlib.util.module_from_spec(importlib.util.find_spec("vllm_omni"))
duplex = importlib.import_module("vllm_omni.clients.duplex")


async def main(url, question, drop):
    sockets, audio = [], b""

    async def connect(address):
        sockets.append(await websockets.connect(address))
        return sockets[-1]

    config = duplex.SessionConfig(playback_commit_policy="ack_only")
    async with duplex.DuplexClient(url, model="any", config=config, connect=connect) as client:
        responses = client.responses()
        await client.stream_pcm(Path(question).read_bytes())
        await client.commit()
        while (response := await anext(responses)).decision == "listen":
            pass
        decision = response.decision
        async for chunk in response.audio():
            audio += chunk
            await client.ack_playback(response.played_ms, response_id=response.response_id)
            if drop == "drop" and len(sockets) == 1:
                sockets[0].transport.abort()
    report = {"decision": decision, "text": response.transcript, "audio_bytes": len(audio)}
    print(json.dumps(report | {"sockets": len(sockets)}))


asyncio.run(main(*sys.argv[1:]))
