"""No input holds up the event loop. Work is counted, in calls and in errors made, and not timed."""

import base64
import json
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import anyio
import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.text.normalize import spoken_words
from antiphon.realtime.calls.pace import ROUTINE, Pace
from antiphon.realtime.http.base64_input import read_base64
from antiphon.realtime.openai import errors
from tests.doubles.caller import DUPLEX, GA, Caller, calling, serving, user_text
from tests.doubles.virtual_time import on_virtual_time
from tests.engine.tts.doubles import HummingVoice
from tests.realtime.calls.test_fuzz import LIVE_EVENTS, LIVE_START, PHONE_MESSAGES, PHONE_STARTS
from tests.realtime.live.caller import LIVE
from tests.realtime.openai.test_fuzz import VALID, paths, seeded

MOST_CALLS = 120_000
"""In one turn of the event loop. That many take about 50 ms."""
PHONE = "/v1/phone/twilio"
UPDATE = {"type": "session.update", "session": {}}


@dataclass
class Work:
    calls: int = 0
    longest_turn: int = 0
    errors: int = 0
    """The most that one validation made."""


@contextmanager
def counting():
    work, turn_began, invalid = Work(), 0, errors._invalid

    def count(frame, event, _):
        nonlocal turn_began
        if event in ("call", "c_call"):
            work.calls += 1
            if frame.f_code.co_name == "_run_once":
                turn_began = work.calls
            work.longest_turn = max(work.longest_turn, work.calls - turn_began)

    def count_errors(error, *rest):
        work.errors = max(work.errors, error.error_count())
        return invalid(error, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(errors, "_invalid", count_errors)
        sys.setprofile(count)
        try:
            yield work
        finally:
            sys.setprofile(None)


SWELLINGS = {
    "numbers": lambda size: [0] * size,
    "objects": lambda size: [{}] * size,
    "fields": lambda size: {f"k{n}": n for n in range(size)},
    "text": lambda size: "a, " * size,
}
# For each protocol: its path, the event that opens a call if this one does not, and an event.
WAYS = [
    *((DUPLEX, UPDATE, event) for event in VALID if len(event) > 1),
    *((LIVE, LIVE_START, event) for event in LIVE_EVENTS),
    *((PHONE, PHONE_STARTS[0], message) for message in PHONE_MESSAGES),
    *[(LIVE, None, LIVE_START), (PHONE, None, PHONE_STARTS[0])] * 4,
]


@st.composite
def places(draw):
    path, opening, event = draw(st.sampled_from(WAYS))
    return path, opening, event, draw(st.sampled_from(list(paths(event))[1:]))


def with_value(event, place, value):
    holder = event = json.loads(json.dumps(event))
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    return json.dumps(event)


def lenient(path, strict):
    return Caller(path, strict=False)


@seeded(12)
@given(places(), st.sampled_from(list(SWELLINGS)))
@example((GA, UPDATE, UPDATE, ("session", "tools")), "numbers")
@example((GA, UPDATE, UPDATE, ("session", "turn_taking")), "fields")
@example((LIVE, None, LIVE_START, ("session", "input")), "objects")
@on_virtual_time
async def test_any_value_of_any_event_may_grow_tenfold_and_tenfold_again(where, swelling):
    path, opening, event, place = where
    async with serving(phone_greeting="") as server:
        for size in (900, 9_000, 90_000):
            frame = with_value(event, place, SWELLINGS[swelling](size))
            async with server.connect(path, kind=lenient) as caller:
                if opening:
                    caller.send_frame(json.dumps(opening))
                await anyio.sleep(0.01)
                with counting() as work:
                    caller.send_frame(frame)
                    await anyio.sleep(0.01)
            assert work.longest_turn < MOST_CALLS and work.errors <= 2_000


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("path", "body", "kind"),
    [
        ("/v1/audio/speech", json.dumps({"input": "a", "pronunciations": [0] * 90_000}), "json"),
        ("/v1/realtime/client_secrets", json.dumps({"session": {"tools": [0] * 90_000}}), "json"),
        ("/v1/audio/transcriptions", "a=" + "%41" * 300_000, "x-www-form-urlencoded"),
        (PHONE, "a=" + "%41" * 150_000, "x-www-form-urlencoded"),
        ("/v1/realtime/calls", "m=audio 9 RTP/AVP 0\n" + "a=rtpmap:0 a/1\n" * 4_000, "sdp"),
    ],
    ids=["speech", "secret", "transcription", "webhook", "offer"],
)
async def test_a_request_is_counted_before_it_is_read(path, body, kind):
    async with (
        serving() as server,
        httpx.AsyncClient(transport=httpx.ASGITransport(server.app)) as http,
    ):
        url, headers = f"http://127.0.0.1{path}", {"content-type": f"application/{kind}"}
        await http.post(url, content="", headers=headers)  # The first request imports modules.
        with counting() as work:
            response = await http.post(url, content=body, headers=headers)
    assert response.status_code in (400, 413) and work.calls < 10_000


@seeded(6)
@given(
    st.sampled_from(["", "www.a/", "$"]),
    st.lists(st.sampled_from([*"1½$-/%_*<(🙂", "<b>", "a.", "1,"]), min_size=1, max_size=2),
    st.sampled_from(["en_US", "de_DE"]),
)
@example("www.a/", ["½"], "en_US")
@example("", ["🙂"], "en_US")
@on_virtual_time
async def test_reading_a_text_takes_linear_work_in_short_turns(opening, pieces, language):
    spoken_words(["1 🙂"], language)  # The first reading loads its tables.
    word = (opening + "".join(pieces) * 450)[:450] + " "
    speaker, calls = Speaker([HummingVoice(language=language)], TtsSettings()), []
    for count in (1, 10):
        with counting() as work:
            async for _ in speaker.speak(word * count):
                pass
        calls.append(work.calls)
        assert work.longest_turn < MOST_CALLS
    assert calls[1] < 30 * calls[0]


@pytest.mark.parametrize("wrap", [lambda text: text, lambda text: "\r\n".join(lines_of(text))])
@pytest.mark.parametrize("size", [3 * 2**16, 3 * 2**16 - 1, 500_000])
@on_virtual_time
async def test_long_base64_is_read_in_pieces_as_it_would_be_whole(size, wrap):
    data = (bytes(range(251)) * 2_000)[:size]
    text = wrap(base64.b64encode(data).decode())
    assert await read_base64(text) == data
    with pytest.raises(ValueError):
        await read_base64(wrap("A" * (2**18 - 8) + "AA==") + text)


def lines_of(text):
    return [text[start : start + 76] for start in range(0, len(text), 76)]


@on_virtual_time
async def test_a_flood_of_items_is_taken_slowly_and_whole_while_a_neighbour_is_answered():
    async with (
        calling(None, DUPLEX, microphone=False) as flooder,
        flooder.server.call() as neighbour,
    ):
        for _ in range(460):
            await flooder.send("conversation.item.create", item=user_text("Hello."))
        await anyio.sleep(0.1)
        assert len(flooder.seen("conversation.item.done")) < 420
        asked = neighbour.now()
        assert (await neighbour.request("response.create", "response.created"))["at"] < asked + 0.1
        await anyio.sleep(2)
    assert len(flooder.seen("conversation.item.done")) == 460 and not flooder.seen("error")


def test_ten_minutes_of_audio_in_10_ms_chunks_each_with_an_acknowledgement_are_never_slowed():
    pace = Pace()
    assert not any(pace.wait_s(2 * ROUTINE, 2_700, tick / 100) for tick in range(60_000))
