"""The page when things go wrong: it says why, loses nothing, and takes the banner down again."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.actions import (
    press,
    save,
    start,
    take_message,
    type_message,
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
    expect(page.get_by_role("alert")).to_be_hidden()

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
    expect(page.locator(".turn.caller")).to_be_hidden()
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


def test_browser_starts_one_call_at_a_double_click(scripted, open_page):
    page = open_page(scripted.url)
    page.get_by_role("button", name="Start call").dblclick()
    scripted.accept().greet()
    until_status(page, "Listening")
    assert page.evaluate("spy.sockets") == 1
