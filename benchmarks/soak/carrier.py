"""A telephone caller that costs a fraction of what its call costs the server.

A WebSocket library would spend as much on each 20 ms frame as the server does, on the same cores.
So the few frames that a carrier needs are written and read by hand.
"""

import asyncio
import base64
import json
import struct
import time
from collections import deque

import numpy as np

from antiphon.engine.audio.pcm import PcmDecoder, encode
from tests.doubles.stages import tones

RATE, FRAME_S = 8000, 0.02
_FRAME = round(RATE * FRAME_S)
_ECHO_FRAMES, _ECHO_GAIN = 10, 0.1
_HANDSHAKE = (
    b"GET /v1/phone/twilio HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\n"
    b"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
_MEDIA = b'{"event":"media","due":%.4f,"media":{"chunk":"%d","timestamp":"%d","payload":"%s"}}'
_TEXT, _PING, _PONG = 1, 9, 10
_THINKS_S, _PATIENCE_S = 0.7, 10


def _payloads(audio: np.ndarray) -> list[bytes]:
    return [base64.b64encode(encode(frame, "ulaw")) for frame in audio.reshape(-1, _FRAME)]


_HISS = np.random.default_rng(0).normal(0, 0.001, 2 * RATE).astype(np.float32)
_QUIET = _payloads(_HISS)
_QUESTION = _payloads(tones("tell me the weather and then the time", RATE) + _HISS)


class Carrier(asyncio.Protocol):
    """Asks a question, listens to the reply, and asks again. `tick` sends the next frame."""

    def __init__(self, talks: bool, echoes: bool) -> None:
        self.replies = 0
        self.started = False
        self._talks, self._echoes = talks, echoes
        self._unread = b""
        self._chunk = 0
        self._saying: deque[bytes] = deque()
        self._speaks_at = 0.0
        self._awaits_reply = False
        self._playing: deque[bytes] = deque()
        self._returning = deque([b""] * _ECHO_FRAMES)

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        transport.write(_HANDSHAKE)

    def data_received(self, data: bytes) -> None:
        data = self._unread + data
        if not self.started and b"\r\n\r\n" in data:
            data = data.partition(b"\r\n\r\n")[2]
            self._send(b'{"event":"start","start":{"streamSid":"MZ1"}}')
            self.started = True
            self._speaks_at = time.monotonic() + _THINKS_S
        while self.started and len(data) >= 4:
            start, size = (4, int.from_bytes(data[2:4])) if data[1] == 126 else (2, data[1])
            if len(data) < start + size:
                break
            kind, body, data = data[0] & 15, data[start : start + size], data[start + size :]
            if kind == _PING:
                self._send(body, _PONG)
            elif kind == _TEXT:
                self._playing.append(body)
        self._unread = data

    def tick(self, due: float) -> None:
        if not self.started or self.transport.is_closing():
            return
        self._returning.append(self._play(due))
        echo = self._returning.popleft()
        if self._talks and due > self._speaks_at:
            self._saying += _QUESTION
            self._speaks_at, self._awaits_reply = due + _PATIENCE_S, True
        self._chunk += 1
        payload = self._saying.popleft() if self._saying else _QUIET[self._chunk % len(_QUIET)]
        if echo and self._echoes:
            played = json.loads(echo)["media"]["payload"]
            near, far = (PcmDecoder("ulaw").decode(base64.b64decode(x)) for x in (payload, played))
            (payload,) = _payloads(near + _ECHO_GAIN * far)
        self._send(_MEDIA % (due, self._chunk, self._chunk * 20, payload))

    def _play(self, now: float) -> bytes:
        """Plays one frame, and returns the marks before it to the server."""
        while self._playing:
            message = self._playing.popleft()
            if message.startswith(b'{"event":"mark"'):
                self._send(message)
            elif message.startswith(b'{"event":"media"'):
                self.replies += self._awaits_reply
                self._speaks_at, self._awaits_reply = now + _THINKS_S, False
                return message
        return b""

    def _send(self, body: bytes, kind: int = _TEXT) -> None:
        # A client must mask its frames, and a mask of zeros changes nothing.
        if len(body) < 126:
            head = struct.pack("!BB4x", 128 | kind, 128 | len(body))
        else:
            head = struct.pack("!BBH4x", 128 | kind, 128 | 126, len(body))
        self.transport.write(head + body)
