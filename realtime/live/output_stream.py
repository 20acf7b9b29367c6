"""The assistant's side of a Live call: one unbroken stream of audio, and the words in it."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.engine.session import outputs
from antiphon.engine.tts.speech import Word
from antiphon.realtime.openai.audio_formats import DeltaEncoder
from antiphon.realtime.openai.dialect import Event

SILENCE_S = 0.04
"""The length of each delta between replies, and so the most by which they delay a reply."""

# Clients end the assistant's turn after 0.8 s without a transcript delta. A word that takes long to
# say, such as "$1,234.56", is therefore sent in pieces of about this length.
_PIECE_S = 0.4


class _Piece(NamedTuple):
    text: str
    start_s: float
    end_s: float


class OutputStream:
    """Owns the stream's position, and the text that waits for its audio to be sent.

    A client plays all that it gets, and has no way to flush it. So silence is only ever sent for
    time that has already passed: sent ahead, it would stand between the caller and the next reply.
    """

    def __init__(self, format_name: str, rate: int, now: float) -> None:
        self.played_out_at = now
        """When the client will have played all that was sent."""
        self._encoder = DeltaEncoder(format_name, rate)
        zeros = silence(round(SILENCE_S * OUTPUT_RATE))
        self._silence = DeltaEncoder(format_name, rate).encode(zeros, flush=True)
        self._position_s = 0.0
        self._reply_s = 0.0
        """How much of the current reply has been sent."""
        self._pieces: deque[_Piece] = deque()
        self._separator = ""
        """Goes before the next piece. Clients join deltas as they are, from reply to reply."""

    def events(self, output: outputs.Output, now: float) -> Iterator[Event]:
        match output:
            case outputs.ResponseStarted():
                self._separator = " " if self._reply_s else self._separator
                self._reply_s = 0.0
            case outputs.AudioDelta():
                for word in output.words:
                    self._pieces.extend(_pieces_of(word))
                yield from self._speech(output.audio, now, flush=output.pausing)
            case outputs.ResponseDone(outcome=outcome):
                yield from self._speech(silence(), now, flush=True)
                if outcome == "completed":
                    yield from self._transcript(until_s=math.inf)
                self._pieces.clear()

    def fill(self, now: float) -> Iterator[Event]:
        """The silence that is due."""
        # Making up for a stall in full would leave the client that far behind for good.
        self.played_out_at = max(self.played_out_at, now - 2 * SILENCE_S)
        while self.played_out_at + SILENCE_S <= now:
            self.played_out_at += SILENCE_S
            self._position_s += SILENCE_S
            yield {"type": "session.output_audio.delta", "delta": self._silence}

    def _speech(self, audio: Samples, now: float, flush: bool) -> Iterator[Event]:
        if data := self._encoder.encode(audio, flush):
            yield {"type": "session.output_audio.delta", "delta": data}
        seconds = len(audio) / OUTPUT_RATE
        if seconds:
            self.played_out_at = max(self.played_out_at, now - SILENCE_S) + seconds
        self._position_s += seconds
        self._reply_s += seconds
        yield from self._transcript(until_s=self._reply_s)

    def _transcript(self, until_s: float) -> Iterator[Event]:
        reply_began_s = self._position_s - self._reply_s
        while self._pieces and self._pieces[0].start_s <= until_s:
            piece = self._pieces.popleft()
            text = self._separator + piece.text
            self._separator = ""
            yield {
                "type": "session.output_transcript.delta",
                "delta": text,
                "start_ms": round((reply_began_s + piece.start_s) * 1000),
                "end_ms": round((reply_began_s + piece.end_s) * 1000),
            }


def _pieces_of(word: Word) -> Iterator[_Piece]:
    seconds = word.end_s - word.start_s
    length = len(word.text)
    count = min(length, max(1, round(seconds / _PIECE_S)))
    for index in range(count):
        yield _Piece(
            word.text[index * length // count : (index + 1) * length // count],
            word.start_s + seconds * index / count,
            word.start_s + seconds * (index + 1) / count,
        )
