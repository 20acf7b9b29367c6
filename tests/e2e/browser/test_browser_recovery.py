"""The page when things go wrong: it says why, loses nothing, and takes the banner down again."""

import re

import pytest
from playwright.sync_api import expect

from tests.clients.doubles import tone
from tests.e2e.browser.actions import (
    press,
    save,
    say,
    start,
    take_message,
    type_message,
    until,
    until_audible,
    until_status,
)

TRANSCRIPTION = "conversation.item.input_audio_transcription"


def test_browser_whose_server_has_stopped_says_so_and_keeps_the_call(scripted, open_page):
    page = open_page(scripted.url)
    peer = start(page, scripted)
    peer.hear("u1", "Remember this.")
    peer.send("session.draining", within_s=30)
    expect(page.get_by_role("alert")).to_contain_text("shutting down")
    scripted.stop_listening()
    peer.send("session.closed", reason="server_shutdown")
    until_status(page, "Reconnecting…")
    expect(page.get_by_role("alert")).to_contain_text("The line is down")

    type_message(page, "Anyone there?")
    expect(page.locator("#unsent")).to_contain_text("Not sent")
    expect(page.get_by_label("Message")).to_have_value("Anyone there?")
    press(page, "End call")
    press(page, "Start call")
    expect(page.get_by_role("alert")).to_contain_text("server cannot be reached")
    assert save(page, "Save transcript").read_text() == "You: Remember this.\n"


def test_browser_keeps_a_message_that_is_too_long_or_refused(scripted, open_page):
    page = open_page(scripted.url)
    peer = start(page, scripted)
    type_message(page, "a" * 65_537)
    expect(page.locator("#unsent")).to_contain_text("Not sent: it is over 65536")
    assert len(page.get_by_label("Message").input_value()) == 65_537
    type_message(page, "Hello")
    peer.refuse(peer.expect("conversation.item.create"), "bad_event")
    expect(page.locator("#unsent")).to_contain_text("Not sent: the server refused")
    page.keyboard.press("Enter")
    assert take_message(peer) == "Hello"
    expect(page.get_by_label("Message")).to_have_value("")
    expect(page.locator("#unsent")).to_be_empty()


def test_browser_banner_goes_when_its_problem_does_or_is_dismissed(scripted, open_page):
    page = open_page(scripted.url)
    peer, banner = start(page, scripted), page.get_by_role("alert")
    peer.send("input_audio_buffer.speech_started", item_id="u1")
    peer.send(f"{TRANSCRIPTION}.failed", item_id="u1")
    peer.begin("apology")
    peer.finish("apology")
    expect(banner).to_contain_text("could not be recognized")
    expect(page.locator(".turn.caller")).to_contain_class("failed")
    peer.hear("u2", "Again.")
    expect(banner).to_be_hidden()
    for mend in (lambda: peer.finish("r2"), lambda: press(page, "Dismiss")):
        peer.finish("r1", "failed")
        expect(banner).to_contain_text("reply failed")
        mend()
        expect(banner).to_be_hidden()


def test_browser_goes_on_from_an_ended_call_by_typing_and_keeps_it_past_a_new_one(
    scripted, open_page
):
    page = open_page(scripted.url)
    start(page, scripted).hear("u1", "First.")
    expect(page.get_by_role("log")).to_contain_text("First.")
    press(page, "End call")
    type_message(page, "Second.")
    peer = scripted.accept()
    peer.greet()
    assert peer.expect("conversation.item.create")["item"]["content"][0]["text"] == "First."
    take_message(peer)
    press(page, "End call")
    start(page, scripted)
    expect(page.locator(".turn")).to_have_count(0)
    assert save(page, "Save previous call").read_text() == "You: First.\nYou: Second.\n"


@pytest.mark.parametrize("width", [320, 360])
def test_browser_on_a_small_screen_shows_a_refusal_and_every_label(scripted, open_page, width):
    page = open_page(scripted.url)
    page.set_viewport_size({"width": width, "height": 640})
    page.get_by_label("Message").evaluate("(box) => box.scrollIntoView({block: 'center'})")
    type_message(page, "Hello")
    scripted.accept().refuse({}, "resource_exhausted")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    assert page.evaluate("scrollY") > 100

    page.keyboard.press("Enter")
    scripted.accept().greet()
    expect(page.get_by_role("button", name="Use microphone")).to_be_enabled()
    overflowing = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).length"
    assert page.locator("html, button").evaluate_all(overflowing) == 0


def test_browser_on_an_insecure_origin_holds_a_typed_call_and_times_it(scripted, open_page):
    page = open_page(f"http://insecure.test:{scripted.port}")
    type_message(page, "Hello")
    peer = scripted.accept()
    peer.greet()
    take_message(peer)
    page.wait_for_timeout(200)
    peer.begin("r1")
    peer.speak("r1", "Hi", 0, 5_000)
    # The server's figure would be that of an older, spoken turn.
    peer.send("turn.timing", response_id="r1", total_ms=987_654, stages={})
    until_audible(page)
    assert 200 <= int(page.locator("#reply-time").text_content().removesuffix(" ms")) < 987_654
    expect(page.locator(".timing")).to_have_text(page.locator("#reply-time").text_content())
    expect(page.get_by_role("alert")).to_be_hidden()


def drop_and_resume(page, scripted, peer, meanwhile=lambda: None):
    peer.connection.close()
    until_status(page, "Reconnecting…")
    meanwhile()
    resumed = scripted.accept()
    resumed.expect("session.resume")
    resumed.sequence = peer.sequence
    resumed.send("session.resumed", session_id="s1", resume_token="second")
    expect(page.locator("body")).to_have_attribute("data-state", "live")
    return resumed


def test_browser_says_that_the_line_is_down_for_just_as_long_as_it_is(scripted, open_page):
    page = open_page(scripted.url, "scripted", size=(360, 640))
    peer, banner = start(page, scripted), page.get_by_role("alert")

    def write():
        type_message(page, "Anyone there?")
        expect(page.locator("#unsent")).to_contain_text("the line is down")
        expect(banner).to_contain_text("The line is down")
        expect(banner).to_be_in_viewport(ratio=1)
        assert page.evaluate("scrollY") > 100

    drop_and_resume(page, scripted, peer, write)
    expect(banner).to_be_hidden()
    expect(page.locator("#unsent")).to_be_empty()
    expect(page.get_by_label("Message")).to_have_value("Anyone there?")


def test_browser_asks_again_for_what_was_said_or_typed_into_a_line_that_broke(scripted, open_page):
    page = open_page(scripted.url, "scripted")
    peer, banner = start(page, scripted), page.get_by_role("alert")
    until_status(page, "Listening")
    say(page, tone(0.3))
    peer = drop_and_resume(page, scripted, peer)
    expect(banner).to_contain_text("ask again")
    peer.hear("u1", "Again.")
    peer.begin("r1")
    peer.finish("r1")
    expect(banner).to_be_hidden()
    type_message(page, "Hello")
    take_message(peer)
    drop_and_resume(page, scripted, peer)
    expect(banner).to_contain_text("ask again")


def test_browser_timer_rings_at_the_next_silence_after_a_stop_or_a_restart(scripted, open_page):
    page = open_page(scripted.url, "scripted")
    page.get_by_label("Agent").select_option("timekeeper")
    peer = start(page, scripted)
    peer.begin("story")
    timer = {"name": "set_timer", "call_id": "c1", "arguments": '{"seconds": 0.1}'}
    peer.send("response.function_call_arguments.done", **timer)
    peer.send("input_audio_buffer.speech_started", item_id="u1")
    peer.finish("story", "cancelled")
    page.wait_for_timeout(1300)
    assert not any(event["type"] == "response.create" for event in peer.received)
    peer.send("response.listen", response={"metadata": {"reason": "stop"}})
    ring = peer.expect("response.create")["response"]
    assert ring["say"] == "Your 0.1 second timer is up."

    # The server stops before a word of it is said.
    peer.begin("r1", metadata=ring["metadata"])
    peer.send("session.closed", reason="server_shutdown")
    peer = scripted.accept()
    peer.greet()
    assert peer.expect("response.create")["response"] == ring
    peer.begin("r2", metadata=ring["metadata"])
    peer.speak("r2", "Your")
    peer.finish("r2")
    page.wait_for_timeout(1300)
    assert sum(event["type"] == "response.create" for event in peer.received) == 1


@pytest.mark.parametrize("key", ["wrong", "not sendable"])
def test_browser_on_a_small_screen_shows_the_keys_field_clear_of_the_banner(
    scripted, open_page, key
):
    scripted.api_key = "right"
    page = open_page(scripted.url, size=(320, 568))
    field, banner = page.get_by_label("API key"), page.get_by_role("alert")
    field.fill(key)
    type_message(page, "Hello")
    expect(banner).to_contain_text("API key")
    expect(page.locator("#unsent")).to_contain_text("Not sent")
    expect(field).to_be_in_viewport(ratio=1)
    assert field.bounding_box()["y"] > banner.bounding_box()["y"] + banner.bounding_box()["height"]


def test_browser_keeps_each_agents_instructions_and_its_hint_through_back(scripted, open_page):
    page = open_page(scripted.url)
    agent, instructions = page.get_by_label("Agent"), page.get_by_label("Instructions")
    instructions.fill("Rhyme.")
    agent.select_option("cafe")
    expect(instructions).to_have_value(re.compile("Harbour Café"))
    instructions.fill("Only tea.")
    agent.select_option("assistant")
    expect(instructions).to_have_value("Rhyme.")
    agent.select_option("cafe")
    page.goto(f"{scripted.url}/health")
    page.go_back()
    expect(agent).to_have_value("cafe")
    expect(page.locator("#hint")).to_have_text("order a coffee")
    start(page, scripted)
    until(page, "spy.sent[0].session.instructions === 'Only tea.'")


def test_browser_starts_one_call_at_a_double_click(scripted, open_page):
    page = open_page(scripted.url)
    page.get_by_role("button", name="Start call").dblclick()
    scripted.accept().greet()
    until_status(page, "Listening")
    assert page.evaluate("spy.sockets") == 1
