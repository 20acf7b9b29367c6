"""The page's main jobs in Firefox, against the real server on scripted stages."""

import shutil

import pytest
from aioice.ice import get_host_addresses

from tests.doubles.receptionist import INTERRUPTION, REQUEST
from tests.doubles.stages import tones
from tests.e2e.browser.firefox import launched, wait_for
from tests.e2e.browser.servers import KEY, MARKUP, recording

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("these tests need Firefox on PATH (apt install firefox-esr)")
    with launched(program, tmp_path_factory.mktemp("firefox")) as firefox:
        yield firefox


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # Firefox sends no media to a loopback address.
    with recording(tmp_path_factory.mktemp("calls"), webrtc_host="0.0.0.0") as server:
        yield server


@pytest.fixture
def page(firefox, server):
    firefox.goto(server.page_url)
    firefox.type("#api-key", f"{KEY}\t")
    firefox.until("document.querySelector('#agent').value === 'restaurant'")
    yield firefox
    assert firefox.errors == []


def say(page, text):
    page.evaluate(f"spy.say({tones(text, 24_000).tolist()})")


@pytest.mark.parametrize("transport", ["websocket", "webrtc"])
def test_browser_firefox_talks_interrupts_and_mutes(page, transport):
    if transport == "webrtc" and not get_host_addresses(use_ipv4=True, use_ipv6=False):
        pytest.skip("this machine has no address but loopback")
    page.evaluate("spy.scriptMicrophone()")
    page.select("#transport", transport)
    page.click("#call")
    page.until_text("#status", "Listening")
    page.click("#mute")
    say(page, "hello")
    page.until_text("#status", "Muted")
    page.click("#mute")
    say(page, REQUEST)
    page.until_text(".assistant .heard", "one two three four five")
    say(page, INTERRUPTION)
    page.until_text("#announcer", f"[interrupted]You: {INTERRUPTION}Assistant: It is noon.")
    assert page.evaluate("document.querySelector('#announcer p').textContent") == f"You: {REQUEST}"
    assert page.evaluate("spy.sockets") == (transport == "websocket")
    assert page.evaluate("document.querySelector('#notice').hidden")
    page.click("#call")


def test_browser_firefox_types_shows_a_form_and_replays_and_saves_the_call(page, server):
    page.type("#message", "Book.\n")
    page.until_text("#form dd", MARKUP)
    page.until("spy.level() > 0.05")
    page.until_text("#announcer", "Assistant: Sure?")
    # This is Firefox's own made-up microphone.
    page.click("#mute")
    page.until("spy.sent.some((event) => event.audio)")
    page.click("#call")
    record = max(server.folder.glob("*/record.jsonl"), key=lambda each: each.stat().st_mtime_ns)
    wait_for(lambda: '"type": "end"' in record.read_text("utf-8"))

    page.type("#search", "sure")
    page.until_text("#calls li:only-child", "Sure?")
    page.click("#calls button")
    page.until_text("#status", "Replaying")
    page.until("spy.level() > 0.05")
    page.click("#save-audio")
    saved, recorded = page.downloads / "antiphon-call.wav", record.with_name("audio.wav")
    wait_for(lambda: saved.exists() and saved.read_bytes() == recorded.read_bytes())
