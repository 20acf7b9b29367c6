"""One reply, readable while it arrives."""

import asyncio
import base64
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from antiphon.clients.audio import Samples, from_pcm16, join
from antiphon.clients.events import Event

Piece = TypeVar("Piece")
Status = Literal["in_progress", "completed", "cancelled", "incomplete", "failed"]


@dataclass(frozen=True)
class Word:
    """A word with its leading space, timed from the start of its response's audio."""

    text: str
    start_ms: int
    end_ms: int


class Response:
    """`audio()` and `text()` each start at the beginning, and can be read side by side."""

    def __init__(self, response_id: str, aside: bool = False) -> None:
        self.id = response_id
        self.aside = aside
        """Whether it runs beside the conversation, as text that nobody hears."""
        self.acknowledged_ms = 0
        self.status: Status = "in_progress"
        self.error: str | None = None
        self.interrupted = False
        self.words: list[Word] = []
        self.timing: dict[str, float] = {}
        self._audio: list[Samples] = []
        self._text: list[str] = []
        self._heard: str | None = None
        self._changed = asyncio.Event()

    @property
    def item_id(self) -> str:
        return f"item_{self.id}"

    @property
    def done(self) -> bool:
        return self.status != "in_progress"

    @property
    def samples(self) -> Samples:
        """All the audio received so far, at 24 kHz."""
        return join(self._audio)

    @property
    def transcript(self) -> str:
        """All the text received so far."""
        return "".join(self._text)

    @property
    def heard(self) -> str:
        """The part of the transcript that stays in the conversation."""
        return self.transcript if self._heard is None else self._heard

    async def audio(self) -> AsyncIterator[Samples]:
        """24 kHz chunks at playback pace. An interruption ends it, unread chunks and all."""
        async for chunk in self._follow(self._audio):
            if self.interrupted:
                return
            yield chunk

    def text(self) -> AsyncIterator[str]:
        """Pieces of the transcript, each arriving with its audio."""
        return self._follow(self._text)

    async def wait(self) -> Status:
        """Returns once the response has ended, however it ended."""
        while not self.done:
            await self._changed.wait()
        return self.status

    def apply(self, event: Event) -> Samples | None:
        """Takes in an event about this response, and returns the audio that it carried."""
        audio = None
        match event["type"]:
            case "response.audio.delta":
                audio = from_pcm16(base64.b64decode(event["delta"]))
                self._audio.append(audio)
            case (
                "response.audio_transcript.delta"
                | "response.text.delta"
                | "response.output_text.delta"
            ):
                self._text.append(event["delta"])
                for word in event.get("words") or ():
                    self.words.append(Word(word["text"], word["start_ms"], word["end_ms"]))
            case "turn.timing":
                self.timing = {"total_ms": event["total_ms"], **event["stages"]}
            case "conversation.item.truncated":
                self._heard = event.get("transcript")
            case "output_audio_buffer.cleared":
                self.interrupted = True
            case "response.done":
                self.status = event["response"]["status"]
                self.interrupted |= self.status == "cancelled"
                details = event["response"].get("status_details") or {}
                self.error = (details.get("error") or {}).get("message")
        self._wake()
        return audio

    def abandon(self, reason: str, played_ms: float) -> None:
        """Ends a response whose session is gone."""
        self.status, self.error = "failed", reason
        if self.words:
            self._heard = "".join(word.text for word in self.words if word.start_ms < played_ms)
        self._wake()

    async def _follow(self, pieces: list[Piece]) -> AsyncIterator[Piece]:
        read = 0
        while read < len(pieces) or not self.done:
            if read == len(pieces):
                await self._changed.wait()
            else:
                read += 1
                yield pieces[read - 1]

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()
