"""How an outbound call opens: it waits for the "hello", and finds out who has picked up.

A person is greeted at their first pause, as quickly as any turn is answered. A recording can pause
too, so the words are watched until the greeting has been heard out. If they give a machine away,
the assistant falls silent, waits for the beep and leaves its message.
"""

import math
from dataclasses import replace

import anyio

from antiphon.engine.audio.pcm import PcmDecoder
from antiphon.engine.audio.tones import BeepFinder
from antiphon.engine.config import TurnDetection
from antiphon.engine.session import commands, outputs
from antiphon.engine.turns import voicemail
from antiphon.realtime.phone.call import PhoneCall

_LISTENING = TurnDetection(semantic=False, silence_s=0.35, create_response=False)
"""A greeting is seldom a question, and waiting to see whether it is finished would feel slow."""
_HELLO_S = 3
"""Somebody who picks up and says nothing is greeted after this long."""
_UNSURE_S = 1.5
_ENOUGH_OF_GREETING_S = 3
"""A greeting that is cut off sooner is said again, since nobody yet knows who is calling."""
_NO_BEEP_S = 4
_LONGEST_OPENING_S = 90
_POLL_S = 0.02


class Pickup:
    def __init__(self, phone: PhoneCall, greeting: str | None, message: str | None) -> None:
        """Without a greeting the model speaks first. Without a message none is left."""
        self._phone = phone
        self._greeting = greeting
        self._message = message
        self._beeps = BeepFinder()
        self._words = ""
        self._spoken_s = 0.0
        self._began_at_s = 0.0
        self._unread: set[str] = set()
        """The ids of the sounds that are still going on, or are waiting for their transcripts."""
        self._quiet_since = anyio.current_time()
        self._greeting_outcome: outputs.Outcome | None = None
        self._greeted = False
        self._is_machine = False
        self._beeped = False

    async def run(self) -> None:
        phone = self._phone
        phone.peer.listeners.append(self._on_output)
        phone.on_audio = self._on_audio
        await self._only_listen()
        await phone.connect()
        self._quiet_since = anyio.current_time()
        with anyio.move_on_after(_LONGEST_OPENING_S):
            # Either verdict can turn out to be wrong, and the other is then tried.
            while not (await self._talk_to_person() or await self._wait_for_machine()):
                pass
        phone.peer.listeners.remove(self._on_output)
        phone.on_audio = None
        if self._is_machine:
            await phone.submit(commands.ClearInput(unanswered=True))
            await phone.call.hang_up_after_playback("voicemail", self._message)
        else:
            await phone.submit(commands.Configure(phone.peer.state.config()))

    async def _talk_to_person(self) -> bool:
        """Greets at the next pause. Returns whether the conversation can begin."""
        phone = self._phone
        while not (self._is_machine or self._quiet_s() >= self._patience_s()):
            await anyio.sleep(_POLL_S)
        if self._is_machine:
            return False
        usual = phone.peer.state.config()
        if self._greeted:
            # They spoke over the end of the greeting, and are owed an answer.
            await phone.submit(commands.Configure(usual))
            await phone.submit(commands.Respond())
            return True
        detection = replace(usual.turn_detection or _LISTENING, create_response=False)
        await phone.submit(commands.Configure(replace(usual, turn_detection=detection)))
        self._greeting_outcome, began = None, anyio.current_time()
        await phone.submit(commands.Respond(say=self._greeting))
        while not (self._is_machine or self._greeting_outcome):
            await anyio.sleep(_POLL_S)
        was_cut = self._greeting_outcome == "interrupted" or bool(self._unread)
        is_early = anyio.current_time() - began < _ENOUGH_OF_GREETING_S
        self._greeted = not (self._greeting_outcome == "interrupted" and is_early)
        if was_cut:
            await self._only_listen()
        return not (self._is_machine or was_cut)

    async def _wait_for_machine(self) -> bool:
        """Returns whether it is now recording. A person who waits for us asks who is there."""
        if not self._is_machine:
            return False
        await self._only_listen()
        await self._phone.submit(commands.ClearOutput())
        await self._phone.submit(commands.ClearInput(unanswered=True))
        self._unread.clear()
        while self._is_machine and not (self._beeped or self._quiet_s() >= _NO_BEEP_S):
            await anyio.sleep(_POLL_S)
        return self._is_machine

    async def _only_listen(self) -> None:
        config = replace(self._phone.peer.state.config(), turn_detection=_LISTENING)
        await self._phone.submit(commands.Configure(config))

    def _quiet_s(self) -> float:
        return -math.inf if self._unread else anyio.current_time() - self._quiet_since

    def _patience_s(self) -> float:
        if not self._words:
            return _HELLO_S
        return _UNSURE_S if voicemail.is_long_winded(self._words, self._spoken_s) else 0

    def _on_output(self, output: outputs.Output) -> None:
        match output:
            case outputs.SpeechStarted(item_id, at_s):
                self._began_at_s = at_s
                self._unread.add(item_id)
            case outputs.SpeechStopped(item_id, _, voice_end_s):
                self._spoken_s += voice_end_s - self._began_at_s
                # A click or a cough ends here. Only speech is then committed and transcribed.
                self._unread.discard(item_id)
            case outputs.Committed(item_id):
                self._unread.add(item_id)
            case outputs.Transcribed(item):
                self._unread.discard(item.id)
                if item.text:
                    self._quiet_since = anyio.current_time()
                    self._words = f"{self._words} {item.text}".strip()
                    self._is_machine = self._beeped or voicemail.is_recorded(self._words)
            case outputs.ResponseDone(outcome=outcome):
                self._greeting_outcome = outcome

    def _on_audio(self, audio: commands.AppendAudio) -> None:
        samples = PcmDecoder(audio.format.encoding).decode(audio.data)
        if hertz := self._beeps.push(samples, audio.format.rate):
            has_spoken = bool(self._words or self._unread)
            if self._is_machine or (has_spoken and voicemail.is_no_ringing(hertz)):
                self._is_machine = self._beeped = True
