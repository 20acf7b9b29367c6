"""OpenAI's Agents SDK in headless Chromium, over WebRTC on loopback."""

import shutil
import subprocess
import tarfile
from pathlib import Path

import anyio
import pytest
from playwright.async_api import async_playwright

from tests.doubles.receptionist import INTERRUPTION, REQUEST, receptionist
from tests.doubles.stages import COUNT, tones
from tests.e2e.stock.environments import ENVIRONMENTS
from tests.realtime.conftest import no_unexpected_traceback
from tests.realtime.sockets import eventually, in_order, serving

__all__ = ["no_unexpected_traceback"]

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

VERSION = "0.20.0"
FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--autoplay-policy=no-user-gesture-required",
    "--allow-loopback-in-peer-connection",
    "--use-fake-device-for-media-stream",
    # Chromium would otherwise announce its addresses by multicast.
    "--force-webrtc-ip-handling-policy=default",
    "--disable-features=WebRtcHideLocalIpsWithMdns,MediaRouter",
]


@pytest.fixture
def agents_sdk():
    if not (shutil.which("npm") and shutil.which("chromium")):
        pytest.skip("this test needs chromium and npm on PATH")
    ENVIRONMENTS.mkdir(exist_ok=True)
    archive = ENVIRONMENTS / f"openai-agents-realtime-{VERSION}.tgz"
    if not archive.exists():
        pack = ["npm", "pack", "--silent", f"@openai/agents-realtime@{VERSION}"]
        subprocess.run(pack, cwd=ENVIRONMENTS, check=True)
    with tarfile.open(archive) as package:
        bundle = package.extractfile("package/dist/bundle/openai-realtime-agents.umd.js")
        return bundle.read().decode()


async def test_webrtc_from_the_agents_sdk_in_chromium(agents_sdk):
    script = receptionist()
    async with serving(script, api_key="key") as server, async_playwright() as playwright:
        origin = f"http://127.0.0.1:{server.port}"
        key = {"Authorization": "Bearer key"}
        secret = (await server.http("POST", "/v1/realtime/client_secrets", headers=key)).json()
        path = shutil.which("chromium")
        browser = await playwright.chromium.launch(executable_path=path, args=FLAGS)
        page = await (await browser.new_context(permissions=["microphone"])).new_page()
        page.set_default_timeout(60_000)
        await page.goto(f"{origin}/health")
        await page.add_script_tag(content=agents_sdk)
        await page.add_script_tag(path=Path(__file__).with_name("agents_call.js"))
        arguments = [f"{origin}/v1/realtime/calls", secret["value"]]
        await page.evaluate("([url, key]) => startCall(url, key)", arguments)

        await page.evaluate("(samples) => say(samples)", tones(REQUEST, 24_000).tolist())
        await page.wait_for_function("report.loudest > 0.01")
        await anyio.sleep(1.3)  # Any sooner, it would be the rest of the request.
        await page.evaluate("(samples) => say(samples)", tones(INTERRUPTION, 24_000).tolist())
        await page.wait_for_function("report.events.includes('output_audio_buffer.stopped')")
        report = await page.evaluate("report")
        await page.evaluate("session.close()")
        await eventually(lambda: server.metric("sessions") == 0)
        await browser.close()
    assert not report["errors"] and report["calls"] == 1 and report["callId"].startswith("rtc_")
    buffer = [f"output_audio_buffer.{e}" for e in ("started", "cleared", "started", "stopped")]
    assert in_order(report["events"], *buffer)
    request, cut, question, _, result = (text for _, text in script.llm.prompt())
    assert (request, question, result) == (REQUEST, INTERRUPTION, "12:00")
    assert COUNT.startswith(cut) and "twenty" not in cut
