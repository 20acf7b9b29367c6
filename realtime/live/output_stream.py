"""The assistant's side of a Live call: one unbroken stream of audio, and the words in it."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.engine.session import outputs
from antiphon.engine.tts.speech import Word
from antiphon.realtime.calls.playout import Playout
from antiphon.realtime.openai.audio_formats import DeltaEncoder
from antiphon.realtime.openai.dialect import Event

SILENCE_S = 0.04
"""The length of each delta between replies, and so the most by which they delay a reply."""

_SLICE = OUTPUT_RATE // 10
_LEAD_S = 0.2
# Clients end the assistant's turn after 0.8 s without a transcript delta. A word that takes long to
# say, such as "$1,234.56", is therefore sent in pieces of about this length.
_PIECE_S = 0.4


class _Slice(NamedTuple):
    audio: Samples
    words: list[Word]
    """Timed from the start of this slice."""
    flush: bool


class OutputStream(Playout):
    """Owns the stream's position, and the speech that is not yet due.

    A client plays all that it gets, and has no way to flush it. So speech never runs far ahead of
    playback, and silence is sent only for time that has already passed: sent ahead, it would stand
    between the caller and the next reply.
    """

    def __init__(self, format_name: str, rate: int, now: float) -> None:
        super().__init__()
        self._encoder = DeltaEncoder(format_name, rate)
        self._silence = self._encoder.encode(silence(round(SILENCE_S * OUTPUT_RATE)), flush=True)
        self._played_out_at = now
        """When the client will have played all that was sent."""
        self._position_s = 0.0
        self._slices: deque[_Slice] = deque()
        self._reply_s = 0.0
        """How much of the current reply has been cut into slices."""
        self._words: deque[Word] = deque()
        """The words, or pieces of words, that begin after that."""
        self._separator = ""
        """Goes before the next word. Clients join deltas as they are, from reply to reply."""

    def next_due(self, now: float) -> float:
        return min(now, self._played_out_at) + SILENCE_S

    def due(self, now: float) -> Iterator[Event]:
        while self._slices and self._played_out_at < now + _LEAD_S:
            yield from self._send(self._slices.popleft(), now)
        # Making up for a stall in full would leave the client that far behind for good.
        self._played_out_at = max(self._played_out_at, now - 2 * SILENCE_S)
        while self._played_out_at + SILENCE_S <= now:
            self._played_out_at += SILENCE_S
            self._position_s += SILENCE_S
            yield {"type": "session.output_audio.delta", "delta": self._silence}

    def play(self, delta: outputs.AudioDelta) -> None:
        for word in delta.words:
            self._words.extend(_pieces(self._separator + word.text, word))
            self._separator = ""
        for start in range(0, len(delta.audio), _SLICE):
            flush = delta.pausing and start + _SLICE >= len(delta.audio)
            self._add_slice(delta.audio[start : start + _SLICE], flush)

    def finish(self, response_id: str) -> None:
        self._add_slice(silence(), flush=True, last=True)
        self._reply_s = 0.0
        self._separator = " "

    def clear(self, response_id: str) -> None:
        self._slices.clear()
        self._words.clear()
        self.finish(response_id)

    def _add_slice(self, audio: Samples, flush: bool, last: bool = False) -> None:
        start_s = self._reply_s
        self._reply_s += len(audio) / OUTPUT_RATE
        words = []
        while self._words and (last or self._words[0].start_s <= self._reply_s):
            word = self._words.popleft()
            words.append(Word(word.text, word.start_s - start_s, word.end_s - start_s))
        self._slices.append(_Slice(audio, words, flush))

    def _send(self, part: _Slice, now: float) -> Iterator[Event]:
        if data := self._encoder.encode(part.audio, part.flush):
            yield {"type": "session.output_audio.delta", "delta": data}
        for word in part.words:
            yield {
                "type": "session.output_transcript.delta",
                "delta": word.text,
                "start_ms": round((self._position_s + word.start_s) * 1000),
                "end_ms": round((self._position_s + word.end_s) * 1000),
            }
        seconds = len(part.audio) / OUTPUT_RATE
        self._played_out_at = max(self._played_out_at, now - SILENCE_S) + seconds
        self._position_s += seconds


def _pieces(text: str, word: Word) -> Iterator[Word]:
    seconds = word.end_s - word.start_s
    count = min(len(text), max(1, round(seconds / _PIECE_S)))
    for index in range(count):
        yield Word(
            text[index * len(text) // count : (index + 1) * len(text) // count],
            word.start_s + seconds * index / count,
            word.start_s + seconds * (index + 1) / count,
        )
