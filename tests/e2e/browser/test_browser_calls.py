"""Calls from headless Chromium to the real server, with a WAV for a microphone."""

import re
from contextlib import closing

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from antiphon.clients import write_wav
from antiphon.clients.evaluation.scenarios import MONOLOGUE
from tests.clients.doubles import Relay
from tests.e2e.browser.actions import press, save, type_message, until, until_audible, until_status


@pytest.fixture
def microphone_saying(voiced, tmp_path):
    def record(text):
        write_wav(tmp_path / "microphone.wav", np.pad(voiced(text), 24_000))
        return tmp_path / "microphone.wav"

    return record


def have_it_say(page, text):
    """Has the assistant speak a known text, in place of whatever it was saying."""
    page.evaluate(
        """(say) => {
            spy.socket.send(JSON.stringify({type: "response.cancel"}));
            spy.socket.send(JSON.stringify({type: "response.create", response: {say}}));
        }""",
        text,
    )
    expect(page.locator(".assistant .heard").last).to_contain_text(text[:12])


def begin_without_microphone(page):
    page.get_by_label("Agent").select_option("assistant")
    type_message(page, "Hello.")
    expect(page.locator(".turn.assistant")).to_have_count(1)


def test_browser_question_is_heard_and_answered_aloud(real_server, open_page, microphone_saying):
    page = open_page(real_server.http_url, microphone_saying("What is the capital of France?"))
    press(page, "Start call")
    until_audible(page)
    expect(page.get_by_role("log")).to_contain_text(re.compile("You:.*France.*Assistant:.*Paris"))
    expect(page.locator(".timing").last).to_contain_text(re.compile(r"\d+ ms"))
    until(page, "spy.received.some((event) => event.type === 'playback.acknowledged')")
    expect(page.get_by_role("alert")).to_be_hidden()
    press(page, "End call")

    recording, _ = soundfile.read(save(page, "Save audio"))
    caller, assistant = (np.flatnonzero(abs(side) > 0.05) for side in recording.T)
    assert caller[0] < assistant[0] and len(assistant) > 2400
    assert "Paris" in save(page, "Save transcript").read_text()


def test_browser_barge_in_stops_playback(real_server, open_page, microphone_saying):
    page = open_page(real_server.http_url, microphone_saying("What is the capital of France?"))
    begin_without_microphone(page)
    have_it_say(page, MONOLOGUE)
    press(page, "Use microphone")
    reply = page.locator(".turn.assistant", has_text=MONOLOGUE[:12])
    expect(reply).to_contain_class("interrupted")
    until(page, "spy.level() === 0")
    expect(page.locator(".turn.caller").last).to_contain_text("France")
    heard = reply.locator(".heard").text_content()
    assert MONOLOGUE.startswith(heard) and len(heard) < len(MONOLOGUE)
    expect(reply.locator("s")).not_to_be_empty()


def test_browser_resumes_after_a_dropped_socket(real_server, open_page):
    text = "Counting now, one, two, three, four, five, six, seven, eight."
    with closing(Relay(real_server.port)) as relay:
        page = open_page(relay.url)
        begin_without_microphone(page)
        have_it_say(page, text)
        relay.cut()
        until(page, "spy.received.some((event) => event.type === 'session.resumed')")
        until_status(page, "Text only")
        expect(page.locator(".assistant .heard").last).to_have_text(text)
        expect(page.get_by_role("alert")).to_be_hidden()
        press(page, "End call")


def test_browser_first_booking_fills_its_form_and_is_made_only_on_a_yes(real_server, open_page):
    page = open_page(real_server.http_url)
    values, status = page.locator("#form dd"), page.locator("#form-status")
    type_message(page, "I'd like to book a table for four.")
    expect(values).to_have_text(["–", "–", "4", "–"])
    type_message(page, "Tomorrow at seven pm. My name is Sam Reyes.")
    expect(values).to_have_text([re.compile(r"day, \w+ \d"), "7:00 PM", "4", "Sam Reyes"])
    expect(status).to_have_text("Waiting for your yes")
    type_message(page, "No, make it five people.")
    expect(values.nth(2)).to_have_text("5")
    expect(page.get_by_role("log").locator("p").last).to_have_text(re.compile("5.*go ahead\\?$"))
    until(page, "spy.level() === 0")
    page.wait_for_timeout(500)
    expect(page.locator(".turn.tool")).to_have_count(0)
    type_message(page, "Yes.")
    expect(status).to_have_text("Called")
    expect(page.locator(".turn.tool")).to_contain_text('"party_size": 5')


def test_browser_shows_markup_as_text(real_server, open_page):
    markup = '<img src=x onerror="window.ran = true">'
    page = open_page(real_server.http_url)
    type_message(page, markup)
    expect(page.locator(".caller .words")).to_have_text(markup)
    assert page.locator("main img").count() == 0
    assert page.evaluate("window.ran") is None
