"""Turns the far end's packets into unbroken audio. This is the jitter buffer.

A session takes audio whenever it comes, so nothing is delayed in order to be played on time. A
packet waits only while an earlier one is missing.
"""

from antiphon.engine.audio.pcm import encode, silence
from antiphon.engine.session.commands import AppendAudio
from antiphon.realtime.calls.resequencer import LossMeter, Resequencer
from antiphon.realtime.phone.codecs import CLOCK_RATE, Codec, CodecName, open_codec
from antiphon.realtime.phone.line import Sound


class Inbound:
    def __init__(self) -> None:
        self._codecs: dict[CodecName, Codec] = {}
        self._start_anew(None)

    def take(self, packet: Sound) -> list[AppendAudio]:
        """The audio that can now be heard, with silence in place of what was lost."""
        if packet.source != self._source:
            self._start_anew(packet.source)
        in_order = self._resequencer.add(packet.number, packet)
        return [self._decoded(each) for each in in_order if each.payload]

    def _start_anew(self, source: int | None) -> None:
        self._source = source
        self._resequencer = Resequencer[Sound]()
        self._loss = LossMeter(CLOCK_RATE)

    def _decoded(self, packet: Sound) -> AppendAudio:
        if (codec := self._codecs.get(packet.codec)) is None:
            codec = self._codecs[packet.codec] = open_codec(packet.codec)
        data = codec.decode(packet.payload)
        if lost := self._loss.lost_before(packet.timestamp, len(packet.payload)):
            gap = silence(lost * codec.format.rate // CLOCK_RATE)
            data = encode(gap, codec.format.encoding) + data
        return AppendAudio(data, codec.format)
