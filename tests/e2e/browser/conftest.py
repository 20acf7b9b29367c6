import functools
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--use-fake-device-for-media-stream",
    "--host-resolver-rules=MAP insecure.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--allow-loopback-in-peer-connection",
    # Chromium would otherwise announce its addresses by multicast.
    "--force-webrtc-ip-handling-policy=default",
    "--disable-features=WebRtcHideLocalIpsWithMdns,MediaRouter",
]


# Not for the whole session: while it is open, asyncio.run cannot be used on this thread.
@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("the browser tests need chromium on PATH (apt install chromium)")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:

        @functools.cache
        def browser(*flags):
            return playwright.chromium.launch(executable_path=path, args=[*FLAGS, *flags])

        yield browser


@pytest.fixture
def open_page(chromium):
    """`microphone` is a WAV that plays once when the page opens it, "refused", or "scripted",
    which is silent until the test has it `say` something."""
    pages, failures = [], []

    def open_page(url, microphone=None, size=None):
        flags = ["--use-fake-ui-for-media-stream" + ("=deny" if microphone == "refused" else "")]
        if isinstance(microphone, Path):
            flags.append(f"--use-file-for-fake-audio-capture={microphone}%noloop")
        pages.append(page := chromium(*flags).new_page())
        if size:
            page.set_viewport_size({"width": size[0], "height": size[1]})
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", failures.append)
        page.on("console", lambda line: "Content Security" in line.text and failures.append(line))
        page.add_init_script(path=Path(__file__).with_name("spy.js"))
        page.goto(url)
        if microphone == "scripted":
            page.evaluate("spy.scriptMicrophone()")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert failures == []
