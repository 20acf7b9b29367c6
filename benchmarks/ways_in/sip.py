"""A SIP telephone in µ-law, with no jitter buffer. It borrows the server's own signalling."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from urllib.parse import urlsplit

import anyio
import numpy as np
from aiortp.packet import RtpPacket
from aiosipua import build_sdp, serialize_sdp

from antiphon.engine.audio.pcm import PcmDecoder, encode
from antiphon.realtime.phone.sip.endpoint import Address, Endpoint, Incoming
from antiphon.realtime.phone.sip.leg import Leg
from antiphon.realtime.phone.sip.sdp import terms_in
from benchmarks.ways_in.callers import CHUNK_S, Caller


class SipPhone(Caller, asyncio.DatagramProtocol):
    def __init__(self) -> None:
        super().__init__(8_000)
        self.endpoint = Endpoint(None, self._take)
        self.hung_up = anyio.Event()
        self._invites = asyncio.Queue[Incoming]()
        self._far_end = asyncio.Future[Address]()
        self._audio: asyncio.DatagramTransport

    @property
    def address(self) -> str:
        return "sip:phone@{}:{}".format(*self.endpoint.bound)

    async def call(self, server: Address) -> Leg:
        leg = Leg.to(self.endpoint, self.address, f"sip:desk@{server[0]}", server, None)
        self._far_end.set_result(terms_in((await leg.invite(self._sdp())).text).address)
        return leg

    async def pick_up(self) -> None:
        invite = await self._invites.get()
        await invite.finish(200, self._sdp())()
        self._far_end.set_result(terms_in(invite.request.text).address)

    def datagram_received(self, data: bytes, addr: Address) -> None:
        audio = PcmDecoder("ulaw").decode(RtpPacket.parse(data).payload)
        # A telephone that has fallen behind catches up during silence.
        now = asyncio.get_running_loop().time()
        if not (self.played and self.played[-1].end > now + CHUNK_S / 2) or np.any(audio):
            self.play(audio, self.rate)

    def _sdp(self) -> str:
        return serialize_sdp(build_sdp(*self._audio.get_extra_info("sockname"), 0, "PCMU"))

    def _take(self, incoming: Incoming) -> None:
        if incoming.request.method == "INVITE":
            incoming.respond(180)
            self._invites.put_nowait(incoming)
        else:
            incoming.respond(200)
            self.hung_up.set()

    async def _send(self) -> None:
        far_end = await self._far_end
        for number in count():
            payload = encode(await self.next_chunk(), "ulaw")
            packet = RtpPacket(0, 0, number % 2**16, 160 * number, 1, payload)
            self._audio.sendto(packet.serialize(), far_end)

    @classmethod
    @asynccontextmanager
    async def open(cls, host: str = "127.0.0.1") -> AsyncIterator["SipPhone"]:
        phone, loop = cls(), asyncio.get_running_loop()
        signalling, _ = await loop.create_datagram_endpoint(lambda: phone.endpoint, (host, 0))
        phone._audio, _ = await loop.create_datagram_endpoint(lambda: phone, (host, 0))
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(phone.endpoint.keep_reading)
                tasks.start_soon(phone._send)
                yield phone
                tasks.cancel_scope.cancel()
        finally:
            signalling.close()
            phone._audio.close()


@asynccontextmanager
async def dial(url: str, host: str = "127.0.0.1") -> AsyncIterator[Caller]:
    """Calls a server whose SIP port has the same number as its HTTP port."""
    server = urlsplit(url)
    async with SipPhone.open(host) as phone:
        leg = await phone.call((server.hostname or "", server.port or 0))
        yield phone
        await leg.request("BYE")
