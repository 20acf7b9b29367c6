"""The assistant's voice as a WebRTC track."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import anyio
from aiortc import MediaStreamTrack
from av import Packet

from antiphon.engine.audio.pcm import OUTPUT_RATE, encode
from antiphon.engine.session import outputs
from antiphon.realtime.calls.playout import Playout
from antiphon.realtime.openai.media_peer import Clients
from antiphon.realtime.webrtc.opus import FRAME_S, Encoder

_FRAME_BYTES = 2 * round(FRAME_S * OUTPUT_RATE)
_MOST_LATE_S = 0.1


@dataclass
class _Reply:
    response_id: str
    pcm: bytearray = field(default_factory=bytearray)
    complete: bool = False


class TrackPlayout(Playout):
    """Owns the audio that waits for its frame, which the protocol calls the output audio buffer."""

    def __init__(self, clients: Clients) -> None:
        super().__init__()
        self._clients = clients
        self._replies: deque[_Reply] = deque()

    @property
    def empty(self) -> bool:
        return not any(reply.pcm for reply in self._replies)

    def play(self, delta: outputs.AudioDelta) -> None:
        if not self._replies or self._replies[-1].response_id != delta.response_id:
            self._replies.append(_Reply(delta.response_id))
            self._tell("started", delta.response_id)
        self._replies[-1].pcm += encode(delta.audio)

    def finish(self, response_id: str) -> None:
        self._replies[-1].complete = True

    def clear(self, response_id: str) -> None:
        while self._replies:
            self._tell("cleared", self._replies.popleft().response_id)

    def next_frame(self) -> bytes:
        """Silence makes up for what is missing."""
        pcm = bytearray()
        while self._replies:
            reply = self._replies[0]
            wanted = _FRAME_BYTES - len(pcm)
            pcm += reply.pcm[:wanted]
            del reply.pcm[:wanted]
            if reply.pcm or not reply.complete:
                break
            self._tell("stopped", self._replies.popleft().response_id)
        return bytes(pcm).ljust(_FRAME_BYTES, b"\0")

    def _tell(self, what: str, response_id: str) -> None:
        self._clients.broadcast({"type": f"output_audio_buffer.{what}", "response_id": response_id})


class VoiceTrack(MediaStreamTrack):
    """Owns the track's clock. aiortc sends a packet at once, so this paces them."""

    kind = "audio"

    def __init__(self, playout: TrackPlayout) -> None:
        super().__init__()
        self._playout = playout
        self._due_at = 0.0
        self._encoder = Encoder(OUTPUT_RATE)

    async def recv(self) -> "Packet[Any]":
        now = anyio.current_time()
        # After a stall, a burst of frames would only lengthen the client's jitter buffer.
        self._due_at = now if now > self._due_at + _MOST_LATE_S else self._due_at + FRAME_S
        await anyio.sleep_until(self._due_at)
        return self._encoder.encode(self._playout.next_frame())
