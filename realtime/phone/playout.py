"""The assistant's voice on its way to the line."""

import itertools

import anyio
import numpy as np

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.audio.tones import keypad_tones
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Acknowledge
from antiphon.engine.session.history.items import message_id
from antiphon.realtime.calls.playout import Playout
from antiphon.realtime.phone.line import FRAME_S, Line

_FRAMES_PER_MARK = 10
_MOST_MARKS = 2_000


class PhonePlayout(Playout):
    """Cuts replies into the line's 20 ms frames, and puts marks between them.

    The line returns a mark once it has played the audio before it. That tells the session what the
    caller has really heard.
    """

    def __init__(self, line: Line) -> None:
        super().__init__()
        self._line = line
        self._frames_sent = 0
        """Of the current response."""
        self._mark_names = map(str, itertools.count(1))
        self._marks: dict[str, Acknowledge] = {}
        self._start_anew()

    def play(self, delta: outputs.AudioDelta) -> None:
        self._send_audio(delta.audio, delta.response_id, flush=delta.pausing)

    def finish(self, response_id: str) -> None:
        self._send_audio(silence(), response_id, flush=True)
        self._send_mark(response_id)
        self._frames_sent = 0

    def clear(self, response_id: str) -> None:
        self._line.clear()
        self._start_anew()
        self._frames_sent = 0
        # A carrier now returns these marks too, although their audio was never played.
        self._marks.clear()

    def press(self, keys: str) -> None:
        if not self._line.press(keys):
            tones = keypad_tones(keys, self._line.rate)
            for frame in tones.reshape(-1, round(FRAME_S * self._line.rate)):
                self._line.send_frame(frame)

    def mark_returned(self, name: str) -> Acknowledge | None:
        return self._marks.pop(name, None)

    async def wait_until_played(self) -> None:
        while self._marks:
            await anyio.sleep(FRAME_S)

    def _start_anew(self) -> None:
        self._rate = self._line.rate
        self._resampler = Resampler(OUTPUT_RATE, self._rate)
        self._unsent = silence()

    def _send_audio(self, audio: Samples, response_id: str, flush: bool) -> None:
        if self._rate != self._line.rate:
            self._start_anew()
        size = round(FRAME_S * self._rate)
        unsent = np.concatenate([self._unsent, self._resampler.push(audio, last=flush)])
        if flush:
            unsent = np.pad(unsent, (0, -len(unsent) % size))
        while len(unsent) >= size:
            self._line.send_frame(unsent[:size])
            unsent = unsent[size:]
            self._frames_sent += 1
            if self._frames_sent % _FRAMES_PER_MARK == 0:
                self._send_mark(response_id)
        self._unsent = unsent

    def _send_mark(self, response_id: str) -> None:
        # A carrier that returns no marks must not make them pile up.
        if len(self._marks) < _MOST_MARKS:
            name = next(self._mark_names)
            self._marks[name] = Acknowledge(message_id(response_id), self._frames_sent * FRAME_S)
            self._line.send_mark(name)
