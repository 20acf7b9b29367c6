"""The assistant's voice on its way to the carrier."""

import base64
import itertools
from typing import Any

import anyio

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, encode, silence
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Acknowledge
from antiphon.engine.session.history.items import message_id
from antiphon.realtime.calls.playout import Playout
from antiphon.realtime.http.journal import Journal
from antiphon.realtime.phone.messages import RATE

_FRAME = RATE // 50
_FRAMES_PER_MARK = 10
_MOST_MARKS = 2_000
_QUIET = encode(silence(1), "ulaw")


class PhonePlayout(Playout):
    """Owns the audio that is short of a whole 20 ms frame, and the marks that are yet to return.

    The carrier returns a mark once it has played the audio before it. That tells the session what
    the caller has really heard.
    """

    def __init__(self, journal: Journal, stream_sid: str | None) -> None:
        super().__init__()
        self._journal = journal
        self._address = {"streamSid": stream_sid} if stream_sid else {}
        self._resampler = Resampler(OUTPUT_RATE, RATE)
        self._unsent = b""
        self._frames_sent = 0
        """Of the current response."""
        self._mark_names = map(str, itertools.count(1))
        self._marks: dict[str, Acknowledge] = {}

    def play(self, delta: outputs.AudioDelta) -> None:
        self._send_audio(delta.audio, delta.response_id, flush=delta.pausing)

    def finish(self, response_id: str) -> None:
        self._send_audio(silence(), response_id, flush=True)
        self._send_mark(response_id)
        self._frames_sent = 0

    def clear(self, response_id: str) -> None:
        self._journal.append({"event": "clear", **self._address})
        self._resampler.flush()
        self._unsent = b""
        self._frames_sent = 0
        # The carrier now returns these marks too, although their audio was never played.
        self._marks.clear()

    def mark_returned(self, name: str) -> Acknowledge | None:
        return self._marks.pop(name, None)

    async def wait_until_played(self) -> None:
        while self._marks:
            await anyio.sleep(_FRAME / RATE)

    def _send_audio(self, audio: Samples, response_id: str, flush: bool) -> None:
        self._unsent += encode(self._resampler.push(audio, last=flush), "ulaw")
        if flush:
            self._unsent += _QUIET * (-len(self._unsent) % _FRAME)
        while len(self._unsent) >= _FRAME:
            self._send("media", payload=base64.b64encode(self._unsent[:_FRAME]).decode())
            self._unsent = self._unsent[_FRAME:]
            self._frames_sent += 1
            if self._frames_sent % _FRAMES_PER_MARK == 0:
                self._send_mark(response_id)

    def _send_mark(self, response_id: str) -> None:
        # A carrier that returns no marks must not make them pile up.
        if len(self._marks) < _MOST_MARKS:
            name = next(self._mark_names)
            played_s = self._frames_sent * _FRAME / RATE
            self._marks[name] = Acknowledge(message_id(response_id), played_s)
            self._send("mark", name=name)

    def _send(self, event: str, **body: Any) -> None:
        self._journal.append({"event": event, **self._address, event: body})
