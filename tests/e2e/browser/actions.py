"""What a person does on the page."""

import json
import time

from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name).click()


def type_message(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def ask(page, text, answer):
    type_message(page, text)
    expect(page.get_by_role("log").locator("p").last).to_have_text(f"Assistant: {answer}")


def say(page, samples):
    """Speaks into a scripted microphone, and returns when it is over."""
    page.evaluate("(samples) => spy.say(JSON.parse(samples))", json.dumps(samples.tolist()))


def choose_files(page, *files):
    with page.expect_file_chooser() as chooser:
        press(page, "Open a recorded call")
    chooser.value.set_files(files)


def start(page, server):
    """Starts a call with a ScriptedServer, and returns its end of it."""
    press(page, "Start call")
    peer = server.accept()
    peer.greet()
    expect(page.locator("body")).to_have_attribute("data-state", "live")
    return peer


def take_message(peer):
    """Confirms a typed message, as the server would, and returns its text."""
    item = peer.expect("conversation.item.create")["item"]
    peer.send("conversation.item.created", item=item)
    peer.expect("response.create")
    return item["content"][0]["text"]


def save(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.path()


def until(page, expression, timeout_s=90):
    """Playwright's own wait evaluates a string in the page, which the page's policy forbids."""
    deadline = time.monotonic() + timeout_s
    while not page.evaluate(expression):
        assert time.monotonic() < deadline, f"never true: {expression}"
        page.wait_for_timeout(50)


def until_audible(page):
    until(page, "spy.level() > 0.05")


def until_status(page, text):
    expect(page.get_by_role("status")).to_have_text(text)
