"""UDP in memory, for the virtual event loop, and a SIP telephone that shares no code with ours."""

import asyncio
import hashlib
import itertools
import re
import socket
import struct
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
import numpy as np

from antiphon.engine.audio.pcm import PcmDecoder, encode
from tests.doubles.caller import serving
from tests.doubles.stages import tones

SERVER = ("192.0.2.1", 5060)
PHONE = "192.0.2.7"
_numbers = itertools.count(1)


class Network:
    def __init__(self):
        self.ports = {}
        self.loses = lambda data, source, target: False
        loop = asyncio.get_running_loop()
        loop.create_datagram_endpoint = self._open
        loop.getaddrinfo = self._look_up

    async def _open(self, factory, address):
        if address in self.ports:
            raise OSError(98, "Address already in use")
        protocol, port = factory(), _Port(self, address)
        self.ports[address] = protocol.datagram_received
        protocol.connection_made(port)
        return port, protocol

    async def _look_up(self, host, port, **_):
        host = host.decode().replace("pbx.example", PHONE)
        if not host[0].isdigit():
            raise socket.gaierror(-2, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_DGRAM, 17, "", (host, port))]

    def send(self, data, source, target):
        def deliver():
            if target in self.ports:
                self.ports[target](data, source)

        if not self.loses(data, source, target):
            asyncio.get_running_loop().call_later(0.001, deliver)


@dataclass
class _Port:
    network: Network
    address: tuple
    closed: bool = False

    def sendto(self, data, target):
        self.network.send(data, self.address, target)

    def get_extra_info(self, name):
        return self.address

    def is_closing(self):
        return self.closed

    def close(self):
        if not self.closed:
            self.closed = True
            del self.network.ports[self.address]


class Message:
    def __init__(self, data):
        head, _, self.body = data.decode().partition("\r\n\r\n")
        self.first, *self.lines = head.split("\r\n")
        self.kind = self.first.split()[self.first.startswith("SIP/")]
        self.at = asyncio.get_running_loop().time()

    def all(self, name):
        pairs = (line.split(": ", 1) for line in self.lines)
        return [value for key, value in pairs if key.lower() == name.lower()]

    def __getitem__(self, name):
        return self.all(name)[0]


def digest(challenge, method, uri, user, password):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    realm, nonce = (re.search(f'{name}="(.*?)"', challenge)[1] for name in ("realm", "nonce"))
    proof = md5(md5(user, realm, password), nonce, "00000001", "c", "auth", md5(method, uri))
    quoted = f'username="{user}", realm="{realm}", nonce="{nonce}", uri="{uri}", cnonce="c"'
    return f'Digest {quoted}, nc=00000001, qop=auth, response="{proof}"'


class Phone:
    def __init__(self, network, tasks, host=PHONE, port=5060):
        self.network, self.tasks = network, tasks
        self.address, self.audio_address = (host, port), (host, port + 1000)
        self.messages, self.packets = [], []
        self.call_id, self.number = f"call{next(_numbers)}", 0
        self.own, self.other = f"<sip:+15550100@{host}>;tag=a", "<sip:+15550199@192.0.2.1>"
        self.audio_target, self._speech = None, np.zeros(0, "f")
        self._packet = itertools.count()
        self._read = 0
        network.ports[self.address] = lambda data, _: data.strip() and self._take(data)
        network.ports[self.audio_address] = lambda data, _: self.packets.append(data)

    def _take(self, data):
        self.messages.append(Message(data))

    def sdp(self, formats="0 96", extra="", host=None):
        return (
            f"v=0\r\no=- 1 1 IN IP4 {PHONE}\r\ns=-\r\nc=IN IP4 {host or self.address[0]}\r\n"
            f"t=0 0\r\nm=audio {self.audio_address[1]} RTP/AVP {formats}\r\n"
            f"a=rtpmap:96 telephone-event/8000\r\n{extra}"
        )

    def write(self, first, lines, body=""):
        lines = [*lines, f"Contact: <sip:phone@{self.address[0]}:{self.address[1]}>"]
        if body.startswith("v=0"):
            lines.append("Content-Type: application/sdp")
        self.sent = "\r\n".join([first, *lines, f"Content-Length: {len(body)}", "", body]).encode()
        self.network.send(self.sent, self.address, SERVER)

    def request(self, method, *lines, body=""):
        self.number += method not in ("ACK", "CANCEL")
        usual = [
            f"Via: SIP/2.0/UDP {self.address[0]};rport;branch=z9hG4bK{self.call_id}.{self.number}",
            *(f"From: {self.own}", f"To: {self.other}", f"Call-ID: {self.call_id}"),
            f"CSeq: {self.number} {method}",
        ]
        self.write(f"{method} sip:desk@192.0.2.1 SIP/2.0", [*usual, *lines], body)

    def respond(self, request, status, *lines, body=""):
        copied = [f"{name}: {request[name]}" for name in ("Via", "From", "Call-ID", "CSeq")]
        to = request["To"] + ("" if "tag=" in request["To"] else ";tag=b")
        self.write(f"SIP/2.0 {status} Reason", [*copied, f"To: {to}", *lines], body)

    def kinds(self):
        return [message.kind for message in self.messages]

    async def next(self, *kinds, within_s=60):
        """The next unread message of these kinds, or else the next final response."""
        with anyio.fail_after(within_s):
            while True:
                for index, message in enumerate(self.messages[self._read :], self._read + 1):
                    is_final = message.kind.isdigit() and message.kind >= "200"
                    if message.kind in kinds or (is_final and not kinds):
                        self._read = index
                        return message
                await anyio.sleep(0.005)

    async def invite(self, *lines, sdp=None, answer=""):
        self.request("INVITE", *lines, body=self.sdp() if sdp is None else sdp)
        response = await self.next()
        other, self.other = self.other, response["To"]
        self.request("ACK", body=answer)
        if response.kind == "200":
            self._hear_from(response.body)
        else:
            self.other = other
        return response

    async def pick_up(self, *lines):
        invite = await self.next("INVITE")
        self.respond(invite, 200, *lines, body=self.sdp())
        self.call_id, self.own, self.other = invite["Call-ID"], invite["To"], invite["From"]
        self.own += ";tag=b"
        self._hear_from(invite.body)
        return invite

    def _hear_from(self, sdp):
        if self.audio_target is None:
            self.tasks.start_soon(self._send_audio)
        self.audio_target = (SERVER[0], int(re.search(r"m=audio (\d+)", sdp)[1]))

    def rtp(self, kind, timestamp, payload, source=None):
        header = struct.pack("!BBHII", 0x80, kind, next(self._packet) % 2**16, timestamp, 7)
        self.network.send(header + payload, source or self.audio_address, self.audio_target)

    async def _send_audio(self):
        for timestamp in itertools.count(0, 160):
            frame, self._speech = self._speech[:160], self._speech[160:]
            self.rtp(0, timestamp, encode(np.pad(frame, (0, 160 - len(frame))), "ulaw"))
            await anyio.sleep(0.02)

    async def say(self, speech):
        if isinstance(speech, str):
            # A pure tone would be a beep, so each word gets an overtone, as a voice has.
            speech = tones(speech, 8000)
            speech = speech + 4 * speech**2 - 0.08
        self._speech = speech
        await anyio.sleep(len(self._speech) / 8000)

    def press(self, key, timestamp):
        for end in (0, 0, 0x80, 0x80, 0x80):
            self.rtp(96, timestamp, struct.pack("!BBH", "0123456789*#".index(key), end, 400))

    def payloads(self, kind):
        return [packet[12:] for packet in self.packets if packet[1] & 0x7F == kind]

    def heard_s(self):
        return (abs(PcmDecoder("ulaw").decode(b"".join(self.payloads(0)))) > 0.05).sum() / 8000


@asynccontextmanager
async def sip_server(script=None, **settings):
    """Yields a telephone. Its `server` is the server, and `another` makes one more."""
    network = Network()
    usual = {"sip_host": SERVER[0], "sip_port": SERVER[1], "phone_greeting": "", "drain_s": 0}
    if not {"sip_server", "sip_password"} & {*settings}:
        usual["sip_allow"] = [f"{PHONE}/32"]
    async with anyio.create_task_group() as tasks:
        phone = Phone(network, tasks)
        phone.another = lambda host=PHONE, port=5070: Phone(network, tasks, host, port)
        async with serving(script, **usual | settings) as phone.server:
            yield phone
        tasks.cancel_scope.cancel()
