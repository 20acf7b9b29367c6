"""The page against a server that each test speaks for, and its audio modules by themselves."""

import base64

import pytest
import soundfile
from playwright.sync_api import expect

from tests.e2e.browser.actions import (
    press,
    save,
    start,
    type_message,
    until,
    until_audible,
    until_status,
)


def test_browser_drops_queued_audio_and_strikes_out_what_was_not_heard(scripted, open_page):
    page = open_page(scripted.url)
    peer = start(page, scripted)
    peer.begin("r1")
    peer.speak("r1", "<b>Heard</b>", 0, 30_000)
    peer.speak("r1", " unheard", 30_000)
    until_audible(page)
    peer.expect("playback.ack")
    peer.send("input_audio_buffer.speech_started", item_id="u1")
    peer.send("conversation.item.truncated", item_id="item_r1", transcript="<b>Heard</b>")
    peer.finish("r1", "cancelled")
    until(page, "spy.level() === 0", timeout_s=15)
    expect(page.locator(".assistant s")).to_have_text("unheard")
    expect(page.get_by_role("log")).to_have_text("Assistant: <b>Heard</b> [interrupted]")
    cut = {"item_id": "item_r1", "transcript": "<b>Heard</b>", "unheard": " unheard and unsent"}
    peer.send("conversation.item.truncated", **cut)
    expect(page.locator(".assistant s")).to_have_text("unheard and unsent")

    recording, rate = soundfile.read(save(page, "Save audio"))
    sounding = recording[:, 1].nonzero()[0]
    played_ms = (sounding[-1] - sounding[0]) * 1000 / rate
    until(page, f"spy.sent.some((event) => event.played_ms > {played_ms - 10})")
    assert max(event.get("played_ms", 0) for event in peer.received) < played_ms + 10


def test_browser_settings_reach_the_server_and_mute_sends_nothing(scripted, open_page):
    page = open_page(scripted.url)
    page.get_by_label("Voice").select_option("second")
    page.get_by_label("Send audio every").select_option("200")
    peer = start(page, scripted)
    assert peer.received[0]["session"] == {"voice": "second", "sample_rate_hz": 24_000}
    assert len(base64.b64decode(peer.expect("input_audio_buffer.append")["audio"])) == 9600
    page.get_by_label("Instructions").fill("Rhyme.")
    press(page, "Mute")
    assert peer.expect("session.update")["session"] == {"instructions": "Rhyme."}
    appends = "spy.sent.filter((event) => event.audio).length"
    before = page.evaluate(appends)
    page.wait_for_timeout(700)
    assert page.evaluate(appends) == before
    press(page, "Unmute")
    until(page, f"{appends} > {before}")


def test_browser_asks_for_a_key_and_works_by_keyboard(scripted, open_page):
    scripted.api_key = "right"
    page = open_page(scripted.url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("key was refused")
    expect(page.get_by_label("API key")).to_be_focused()
    page.get_by_label("API key").fill("right")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    scripted.accept().greet()
    until_status(page, "Listening")


def test_browser_with_a_refused_microphone_says_so_and_still_takes_text(scripted, open_page):
    page = open_page(scripted.url, microphone="refused")
    peer = start(page, scripted)
    expect(page.get_by_role("alert")).to_contain_text("address bar")
    type_message(page, "Hello")
    assert peer.expect("conversation.item.create")["item"]["content"][0]["text"] == "Hello"
    until_status(page, "Text only")
    # The user allows it, as the banner advises.
    page.evaluate("spy.scriptMicrophone()")
    press(page, "Use microphone")
    peer.expect("input_audio_buffer.append")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_browser_on_an_insecure_origin_says_what_to_do(scripted, open_page):
    page = open_page(f"http://insecure.test:{scripted.port}")
    press(page, "Start call")
    expect(page.get_by_role("alert")).to_contain_text("HTTPS")


def test_browser_keeps_a_message_that_a_full_server_did_not_take(scripted, open_page):
    page = open_page(scripted.url)
    type_message(page, "Hello")
    scripted.accept().refuse({}, "resource_exhausted")
    expect(page.get_by_role("alert")).to_contain_text("server is full")
    expect(page.get_by_label("Message")).to_have_value("Hello")


def test_browser_that_cannot_resume_goes_on_in_a_new_session(scripted, open_page):
    page = open_page(scripted.url)
    peer = start(page, scripted)
    peer.hear("u1", "Remember this.")
    peer.connection.close()
    until_status(page, "Reconnecting…")
    peer = scripted.accept()
    peer.refuse(peer.expect("session.resume"), "session_resume_expired")
    peer = scripted.accept()
    peer.greet()
    assert peer.expect("conversation.item.create")["item"]["content"][0]["text"] == "Remember this."
    until_status(page, "Listening")
    assert save(page, "Save transcript").read_text() == "You: Remember this.\n"


def test_browser_resampler_keeps_speech_and_rejects_aliases_at_any_device_rate(scripted, open_page):
    worst_error = """async ([from, to, hertz, gain]) => {
        const { Resampler } = await import("./static/resampler.js");
        const wave = (rate, index) => Math.sin((2 * Math.PI * hertz * index) / rate);
        const [resampler, output] = [new Resampler(from, to), []];
        for (let start = 0; start < from; start += 128) {
            resampler.push(Float32Array.from({ length: 128 }, (_, i) => wave(from, start + i)), output);
        }
        const errors = output.map((sample, index) => Math.abs(sample - gain * wave(to, index)));
        return [Math.max(...errors.slice(200)), output.length];
    }"""  # noqa: E501
    page = open_page(scripted.url)
    cases = [(rate, 24_000, 1000, 1) for rate in (8_000, 16_000, 44_100, 48_000, 192_000)]
    for case in [*cases, (24_000, 44_100, 1000, 1), (48_000, 24_000, 15_000, 0)]:
        error, length = page.evaluate(worst_error, list(case))
        assert error < 0.01, case
        assert length == pytest.approx(case[1], rel=0.02)


def test_browser_buffer_grows_after_running_dry_but_not_after_a_hold(scripted, open_page):
    waits = """async () => {
        const { PlaybackBuffer } = await import("./static/playback-buffer.js");
        const buffer = new PlaybackBuffer();
        const wait = () => {
            buffer.add("r1", new Float32Array(480).fill(1));
            return buffer.take(24000).indexOf(1);
        };
        return [wait(), (buffer.hold(), wait()), wait()];
    }"""
    at_first, after_hold, after_running_dry = open_page(scripted.url).evaluate(waits)
    assert at_first == after_hold < after_running_dry
