"""The page's main jobs in Chromium, against the real server on scripted stages."""

import re

import httpx
import pytest
import soundfile
from playwright.sync_api import expect

from antiphon.engine.errors import StageError
from tests.doubles.receptionist import INTERRUPTION, REQUEST
from tests.doubles.stages import Script, tones
from tests.e2e.browser.actions import (
    ask,
    choose_files,
    press,
    save,
    say,
    type_message,
    until,
    until_audible,
    until_status,
)
from tests.e2e.browser.servers import KEY, MARKUP, Model, recording, running
from tests.realtime.agents.helpers import written


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with recording(tmp_path_factory.mktemp("calls")) as server:
        yield server


@pytest.fixture
def visit(server, open_page):
    def visit(size=None):
        page = open_page(server.page_url, "scripted", size)
        page.get_by_label("API key").fill(KEY)
        page.keyboard.press("Tab")
        expect(page.get_by_label("Agent")).to_have_value("restaurant")
        return page

    return visit


def hang_up(page, server):
    """Returns the folder of the call, once it is whole."""
    press(page, "End call")
    folder = max(server.folder.iterdir(), key=lambda each: each.stat().st_mtime_ns)
    while '"type": "end"' not in (folder / "record.jsonl").read_text("utf-8"):
        page.wait_for_timeout(50)
    return folder


def replay(page, folder):
    page.get_by_label("Search past calls").fill(folder.name.split("-")[1])
    expect(page.locator("#calls li")).to_have_count(1)
    page.evaluate("spy.drawn.clear()")
    page.locator("#calls button").click()
    until_status(page, "Replaying")


@pytest.mark.parametrize("transport", ["WebSocket", "WebRTC"])
def test_browser_talks_interrupts_mutes_and_changes_the_voice(server, visit, transport):
    page = visit()
    page.get_by_label("Connect by").select_option(label=transport)
    press(page, "Start call")
    until_status(page, "Listening")
    press(page, "Mute")
    say(page, tones("hello", 24_000))
    page.wait_for_timeout(200)
    press(page, "Unmute")
    say(page, tones(REQUEST, 24_000))
    expect(page.locator(".assistant .heard").last).to_contain_text("one two three four five")
    assert server.script.voice.used == "default"
    page.get_by_label("Voice").select_option("other")
    expect(page.locator("#progress")).to_have_text("Applied")
    say(page, tones(INTERRUPTION, 24_000))
    expect(page.get_by_role("log")).to_contain_text("Assistant: It is noon.")
    assert server.script.voice.used == "other"
    expect(page.locator(".caller .words:visible")).to_have_text([REQUEST, INTERRUPTION])
    expect(page.locator(".interrupted s")).not_to_be_empty()
    expect(page.get_by_role("alert")).to_be_hidden()
    assert page.evaluate("spy.sockets") == (transport == "WebSocket")
    press(page, "End call")
    recording, _ = soundfile.read(save(page, "Save audio"))
    assert min(abs(recording).max(axis=0)) > 0.01


def test_browser_finds_a_past_call_and_replays_its_typed_turns_and_failures(server, visit):
    page = visit(size=(320, 568))
    type_message(page, f"{MARKUP} count")
    expect(page.locator(".assistant .heard")).to_contain_text("one two")
    type_message(page, "Fail.")
    expect(page.get_by_role("alert")).to_contain_text("reply failed")
    expect(page.locator(".assistant.failed")).to_be_visible()
    press(page, "Use microphone")
    until_status(page, "Listening")
    server.script.asr.error = StageError("the recognizer broke")
    try:
        say(page, tones("hello", 24_000))
        expect(page.locator(".caller.failed")).to_be_visible()
    finally:
        server.script.asr.error = None
    folder = hang_up(page, server)

    replay(page, folder)
    expect(page.locator("#timeline")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Stop replay")).to_be_in_viewport(ratio=1)
    until_audible(page)
    until(page, "spy.drawn.has('typed') && spy.drawn.has('failed')")
    expect(page.locator(".timing").first).to_have_text(re.compile(r"^\d+ ms$"))
    press(page, "Stop replay")
    expect(page.locator(".interrupted s").first).to_contain_text("five")
    expect(page.locator(".assistant.failed")).to_be_visible()
    expect(page.locator(".caller.failed")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()
    assert save(page, "Save audio").read_bytes() == (folder / "audio.wav").read_bytes()

    page.get_by_label("Search past calls").fill("ONERROR")
    expect(page.locator("#calls .excerpt").first).to_have_text(f"{MARKUP} count")
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.get_by_label("Search past calls").fill("never said")
    expect(page.get_by_text("No call mentions that.")).to_be_visible()


def test_browser_replays_both_sides_of_what_a_session_went_on_from(server, visit):
    page = visit()
    ask(page, "First.", "It is noon.")
    first = hang_up(page, server)
    ask(page, "Second.", "It is noon.")
    expect(page.locator(".turn")).to_have_count(4)
    second = hang_up(page, server)
    replay(page, second)
    press(page, "Stop replay")
    lines = ["First.", "It is noon.", "Second.", "It is noon."]
    expect(page.locator(".turn .words")).to_have_text(lines)

    choose_files(page, first / "record.jsonl", second / "audio.wav")
    expect(page.get_by_role("alert")).to_contain_text("not of this call")
    until_status(page, "Ready")


def test_browser_shows_no_past_call_to_the_holder_of_a_client_secret(server, visit):
    page = visit()
    expect(page.get_by_role("heading", name="Past calls")).to_be_visible()
    url, headers = f"{server.page_url}/v1/realtime/client_secrets", {"Authorization": "Bearer key"}
    page.get_by_label("API key").fill(
        httpx.post(url, headers=headers, trust_env=False).json()["value"]
    )
    page.keyboard.press("Tab")
    expect(page.get_by_role("heading", name="Past calls")).to_be_hidden()
    ask(page, "Hello.", "It is noon.")
    press(page, "End call")


def test_browser_picks_a_servers_agent_and_shows_its_form_and_call(open_page, tmp_path):
    desk = """
        instructions = "A desk."
        locked = true
        tool = [{ name = "book", description = "Book.", python = "tools:book" }]
    """
    (tmp_path / "desk.toml").write_text(f'name = "<b>desk</b>"\n{desk}')
    first = written(tmp_path, 'instructions = "A hotel."', tools="def book(): return 'Booked.'")
    script, agents = Script(Model()), [first, tmp_path / "desk.toml"]
    with running(script, agent=agents, record_dir=tmp_path / "calls", drain_s=0) as server:
        page = open_page(server.page_url)
        choice, status = page.get_by_label("Agent"), page.locator("#form-status")
        expect(choice.locator("option")).to_have_text([first.stem, "<b>desk</b>"])
        expect(page.get_by_text("Start the server with --api-key")).to_be_visible()
        choice.select_option(label="<b>desk</b>")
        expect(page.get_by_label("Instructions")).to_be_disabled()
        ask(page, "Book.", "Sure?")
        expect(choice).to_be_disabled()
        expect(page.locator("#form dd")).to_have_text(MARKUP)
        expect(status).to_have_text("Waiting for your yes")
        ask(page, "Yes.", "It is noon.")
        expect(status).to_have_text("Called")
        expect(page.locator(".turn.tool .words")).to_have_text("book()")
        ask(page, "Book.", "Sure?")
        press(page, "End call")
        expect(status).to_have_text("Not called")
    assert script.llm.requests[0].instructions == "A desk."
