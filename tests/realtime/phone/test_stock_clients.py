"""The `openai` SDK and our own client steer a telephone call, over real sockets."""

import anyio
import openai
import pytest

from antiphon.clients import ClientError, DuplexClient, ServerError, incoming_calls
from benchmarks.ways_in.sip import SipPhone
from tests.realtime.sockets import eventually, serving
from tests.server_process import free_port

pytestmark = pytest.mark.anyio


async def test_a_call_is_accepted_given_keys_and_transferred():
    port = free_port()
    async with (
        serving(port=port, sip_port=port, allow_numbers=["100"], ring_s=1) as server,
        SipPhone.open() as phone,
        openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none") as sdk,
        anyio.create_task_group() as tasks,
    ):

        async def dial():
            await eventually(lambda: server.app.state.exchange.agents._waiting_since)
            await phone.call(("127.0.0.1", port))

        tasks.start_soon(dial)
        calls = incoming_calls(server.url)
        call = await anext(calls)
        await calls.aclose()
        assert call.carrier == "sip" and call.carrier_call_id
        await sdk.realtime.calls.accept(call.id, type="realtime", instructions="Be the desk.")
        async with DuplexClient(server.url, call_id=call.id) as agent:
            assert agent.session["instructions"] == "Be the desk."
            await agent.press_keys("1#")
            with pytest.raises(ServerError, match="keys"):
                await agent.press_keys("one")
            with pytest.raises(openai.PermissionDeniedError):
                await sdk.realtime.calls.refer(call.id, target_uri="tel:+15550100")
            # This telephone agrees to every request, and then reports nothing.
            with pytest.raises(ServerError) as failure:
                await agent.transfer("100")
            assert failure.value.code == "transfer_failed"
            await sdk.realtime.calls.reject(call.id)
            await agent.wait_closed()
        with pytest.raises(openai.NotFoundError):
            await sdk.realtime.calls.hangup(call.id)
        async with DuplexClient(server.url) as caller:
            with pytest.raises(ClientError, match="call_id"):
                await caller.transfer("100")
