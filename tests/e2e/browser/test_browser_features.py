"""The page against the real server on scripted stages, and with a recorded call."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from antiphon.clients import write_wav
from antiphon.engine.llm.base import ToolCall
from tests.doubles.receptionist import INTERRUPTION, receptionist
from tests.doubles.stages import replying, tones
from tests.e2e.browser.actions import (
    ask,
    choose_files,
    press,
    save,
    type_message,
    until,
    until_audible,
    until_status,
)
from tests.e2e.browser.servers import running
from tests.realtime.agents.helpers import call_of, results, written

RECORDED = Path(__file__).parents[2] / "realtime" / "recording" / "version_1"


@pytest.mark.parametrize("transport", ["WebSocket", "WebRTC"])
def test_browser_follows_the_instructions_and_outlives_a_restart(open_page, transport):
    before, after = replying("One.", "Two.", "Three."), replying("Four.")
    with running(before, instructions="Old default.") as server:
        page = open_page(server.page_url)
        page.get_by_label("Connect by").select_option(label=transport)
        page.get_by_label("Instructions").fill("Mine.")
        ask(page, "First", "One.")
        for instructions, answer in (("Changed.", "Two."), ("", "Three.")):
            page.get_by_label("Instructions").fill(instructions)
            expect(page.locator("#progress")).to_have_text("Applied")
            expect(page.get_by_label("Instructions")).to_be_focused()
            ask(page, "Next", answer)
    until_status(page, "Reconnecting…")
    with running(after, instructions="New default.", port=server.port):
        until_status(page, "Text only")
        expect(page.get_by_role("alert")).to_contain_text("ask again")
        ask(page, "Last", "Four.")
        expect(page.get_by_role("alert")).to_be_hidden()
        press(page, "End call")
    used = [request.instructions for request in (*before.llm.requests, *after.llm.requests)]
    assert used == ["Mine.", "Changed.", "Old default.", "New default."]
    said = ["First", "One.", "Next", "Two.", "Next", "Three.", "Last"]
    assert [text for _, text in after.llm.prompt()] == said
    expect(page.locator(".turn .words")).to_have_text([*said, "Four."])


def test_browser_runs_an_example_agents_timer_and_shows_the_call(open_page):
    calls = [ToolCall(f"c{n}", "set_timer", f'{{"seconds": {n}}}') for n in (0, 1)]
    script = replying([calls[0]], [calls[1]], "Set.")
    with running(script) as server:
        page = open_page(server.page_url)
        page.get_by_label("Agent").select_option("timekeeper")
        ask(page, "A timer, please", "Your 1 second timer is up.")
        until(page, "['call set_timer', 'result'].every((label) => spy.drawn.has(label))")
        press(page, "End call")
    assert [tool.name for tool in script.llm.requests[0].tools] == ["get_time", "set_timer"]
    results = ["→ Error: a timer takes", "→ The timer is set for 1 seconds."]
    expect(page.locator(".turn.tool")).to_contain_text(results)


def test_browser_holds_a_spoken_webrtc_call_in_the_chosen_language(open_page, tmp_path):
    write_wav(tmp_path / "microphone.wav", np.pad(tones(INTERRUPTION, 24_000), (48_000, 24_000)))
    script = receptionist()
    with running(script) as server:
        page = open_page(server.page_url, tmp_path / "microphone.wav")
        page.get_by_label("Connect by").select_option("webrtc")
        page.get_by_label("Agent").select_option("assistant")
        page.get_by_label("Language").select_option("es")
        press(page, "Start call")
        expect(page.get_by_role("log")).to_contain_text(re.compile("You:.*Assistant: It is noon."))
        expect(page.locator(".timing").first).to_contain_text("end of turn")
        assert page.evaluate("spy.socket") is None
        page.get_by_label("Instructions").fill("a " * 140_000)
        expect(page.get_by_role("alert")).to_contain_text("too long to send over WebRTC")
        expect(page.locator("#progress")).to_have_text("Not applied")
        press(page, "End call")
    assert script.asr.options[-1].language == "es"
    recording, _ = soundfile.read(save(page, "Save audio"))
    assert min(abs(recording).max(axis=0)) > 0.01


def test_browser_replays_a_recorded_call_and_names_a_wrong_file(scripted, open_page, tmp_path):
    page = open_page(scripted.url)
    choose_files(page, RECORDED / "audio.wav", RECORDED / "record.jsonl")
    until_audible(page)
    until_status(page, "Ready")
    lines = ["hello", "Hi.", 'look({"at": "café"}) → Sunny']
    expect(page.locator(".turn .words")).to_have_text(lines)
    until(page, "['turn ends', 'speak · 296 ms', 'call look'].every((l) => spy.drawn.has(l))")

    record, other = (RECORDED / "record.jsonl").read_text("utf-8"), tmp_path / "record.jsonl"
    for text, problem in (("{}", "not a recorded"), (record.replace('n": 1', 'n": 2'), "newer")):
        other.write_text(text, "utf-8")
        choose_files(page, other)
        expect(page.get_by_role("alert")).to_contain_text(problem)
    # As a killed server leaves it, and saved again on Windows.
    other.write_text(record[:-20].replace("hello", "again"), "utf-8-sig", newline="\r\n")
    choose_files(page, other)
    expect(page.locator(".turn .words")).to_have_text(["again", *lines[1:]])


def test_browser_plays_no_audio_that_is_not_the_calls_own(scripted, open_page, tmp_path):
    page, wav = open_page(scripted.url), tmp_path / "audio.wav"
    own, rate = soundfile.read(RECORDED / "audio.wav")
    cases = [
        (lambda: soundfile.write(wav, own, rate, "PCM_24"), "not a call's audio"),
        (lambda: soundfile.write(wav, own[:, 0], rate), "not a call's audio"),
        (lambda: soundfile.write(wav, own, 48_000), "not a call's audio"),
        (lambda: wav.write_bytes(bytes(range(256)) * 400), "not a call's audio"),
        (lambda: wav.write_bytes(b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0"), "not a call's audio"),
        (lambda: soundfile.write(wav, np.tile(own, (2, 1)), rate), "not of this call"),
        (lambda: soundfile.write(wav, own[: rate // 2], rate), "not of this call"),
    ]
    for write, problem in cases:
        write()
        choose_files(page, RECORDED / "record.jsonl", wav)
        expect(page.get_by_role("alert")).to_contain_text(problem)
        expect(page.locator(".turn")).to_have_count(0)
        press(page, "Dismiss")


@pytest.mark.parametrize("transport", ["WebSocket", "WebRTC"])
def test_browser_is_greeted_and_hung_up_on_by_an_agent_from_a_file(open_page, tmp_path, transport):
    text = """
        instructions = "A hotel."
        greeting = "Harbour Hotel."
        goodbye = "Bye."
        tool = [{ name = "rooms", description = "Count.", python = "tools:rooms" }]
    """
    agent = written(tmp_path, text, tools="def rooms(): return 'Three.'")
    script = replying(call_of("rooms"), "We have three.", call_of("end_call", "c2"))
    with running(script, agent=[agent]) as server:
        page = open_page(server.page_url)
        page.get_by_label("Connect by").select_option(label=transport)
        press(page, "Start call")
        expect(page.get_by_role("log")).to_contain_text("Harbour Hotel.")
        ask(page, "Any rooms?", "We have three.")
        type_message(page, "Goodbye.")
        expect(page.get_by_text("The agent ended the call")).to_be_visible()
    assert script.llm.requests[0].instructions == "A hotel." and results(script) == ["Three."]
