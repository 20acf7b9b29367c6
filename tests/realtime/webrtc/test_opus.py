"""The Opus codecs by themselves, with and without loss."""

import numpy as np
import pytest
from aiortc.codecs.opus import OpusEncoder
from av import AudioFrame

from antiphon.realtime.webrtc import opus
from tests.doubles.caller import pcm
from tests.doubles.stages import tones, words_in

TICKS = 960


def packets_of(audio):
    encoder = opus.Encoder(24_000)
    frames = audio[: len(audio) // 480 * 480].reshape(-1, 480)
    return [bytes(encoder.encode(pcm(frame))) for frame in frames]


def heard(packets, lost=()):
    decoder = opus.Decoder()
    pieces = [decoder.decode(each, at * TICKS) for at, each in enumerate(packets) if at not in lost]
    return np.frombuffer(b"".join(pieces), "<i2") / 32768


def vowel(*pitches):
    """A voiced sound, with a pitch for each 20 ms."""
    phase = 2 * np.pi * np.cumsum(np.repeat(pitches, 480)) / 24_000
    return sum(0.2 / harmonic * np.sin(harmonic * phase) for harmonic in range(1, 12))


def frames(audio, first, count=1):
    return audio[first * TICKS : (first + count) * TICKS]


def test_silence_stays_silent_and_speech_after_it_is_whole():
    sent = np.concatenate([tones("one", 24_000), np.zeros(24_000), tones("two one", 24_000)])
    audio = heard(packets_of(sent))[::3]
    assert words_in(audio) == ["one", "two", "one"] and abs(audio[8000:19_000]).max() < 0.001


def test_both_sides_of_a_stereo_sender_are_heard_as_mono():
    sides = np.stack(
        [np.pad(tones("one", 48_000), (0, 12_000)), np.pad(tones("two", 48_000), (12_000, 0))]
    )
    frame = AudioFrame.from_ndarray((sides.T * 32767).astype("<i2").reshape(1, -1), "s16", "stereo")
    frame.sample_rate, frame.pts = 48_000, 0
    payloads, _ = OpusEncoder().encode(frame)
    assert words_in(heard(payloads)[::3]) == ["one", "two"]


def test_a_lost_packet_is_rebuilt_from_the_copy_in_the_next():
    # The pitch jumps within the lost packet, so carrying on the sound before it would not do.
    packets = packets_of(vowel(*[120] * 20, *[190] * 10))
    whole, mended = heard(packets), heard(packets, lost={20})
    assert len(mended) == len(whole)
    assert np.corrcoef(frames(whole, 20), frames(mended, 20))[0, 1] > 0.8


def test_a_burst_of_lost_packets_is_concealed_and_a_pause_in_the_sending_is_silent():
    packets = packets_of(vowel(*[120] * 60))
    whole, mended = heard(packets), heard(packets, lost={20, 21, 22, *range(35, 55)})
    assert len(mended) == len(whole)
    assert all(frames(mended, at).std() > frames(whole, at).std() / 3 for at in (20, 21, 22))
    assert not frames(mended, 35, 20).any()


@pytest.mark.parametrize("damaged", [b"", b"\xff", b"\xff\xff", b"\x03\x00", b"\x79\x01"])
def test_a_damaged_packet_keeps_its_place_in_time(damaged):
    packets = packets_of(vowel(*[120] * 10))
    decoder = opus.Decoder()
    pieces = [decoder.decode(each, at * TICKS) for at, each in enumerate(packets[:5])]
    pieces += [decoder.decode(damaged, 5 * TICKS), decoder.decode(packets[7], 7 * TICKS)]
    assert len(b"".join(pieces)) == 2 * 8 * TICKS
