"""SIPp and Kamailio against scripted models."""

import os
import re
import signal

import httpx
import psutil
import pytest

from tests.e2e.sip.peers import baresip, kamailio, sipp, wait_until
from tests.server_process import free_port, server_process

pytestmark = pytest.mark.slow
SCRIPTED = ("-m", "tests.realtime.scripted_server")


def metric(server, name):
    text = httpx.get(f"{server.http_url}/metrics").text
    return float(re.search(rf"^antiphon_{name} (\S+)", text, re.M)[1])


def test_two_hundred_calls_leave_nothing_behind(tmp_path):
    port = free_port()
    flags = ("--sip-port", port, "--max-sessions", 40, "--no-refuse-when-busy")
    with server_process(*flags, command=SCRIPTED) as server:
        process = psutil.Process(server.process.pid)
        sipp(port, 40, tmp_path)
        wait_until(lambda: len(process.net_connections("udp")) == 1)
        descriptors = process.num_fds()
        sipp(port, 200, tmp_path)
        wait_until(lambda: process.num_fds() <= descriptors, 10)
        assert (metric(server, "sessions"), metric(server, "sessions_started_total")) == (0, 240)
        assert not re.search("WARNING|ERROR", server.log)


def test_a_pbx_reaches_a_registered_server_whose_other_worker_takes_over(tmp_path):
    with kamailio(tmp_path) as (pbx, registration_of):
        flags = f"--sip-port {free_port()} --sip-server {pbx} --sip-user hotel --workers 2".split()
        flags += ["--sip-password", "swordfish", "--allow-numbers", "100"]
        with (
            server_process(*flags, command=SCRIPTED) as server,
            baresip(tmp_path / "guest", "100", registrar=pbx) as guest,
        ):
            registration_of("hotel")
            registration_of("100")
            workers = psutil.Process(server.process.pid).children()
            (holder,) = [each for each in workers if each.net_connections("udp")]
            os.kill(holder.pid, signal.SIGKILL)
            wait_until(lambda: server.log.count("registered as") == 2)
            guest.command("dial", f"sip:hotel@{pbx}")
            guest.hear_out()
            guest.command("hangup")
            wait_until(lambda: metric(server, "sessions") == 0)
            # New connections go to either worker, and only one of them has the port.
            for count in range(2, 6):
                placed = httpx.post(f"{server.http_url}/v1/phone/calls", json={"to": "100"}).json()
                assert placed["status"] == "answered"
                url = f"{server.http_url}/v1/realtime/calls/{placed['call_id']}"
                assert httpx.post(f"{url}/refer", json={"target_uri": "911"}).status_code == 403
                assert httpx.post(f"{url}/hangup").status_code == 200
                wait_until(lambda count=count: guest.events("CALL_CLOSED") == count)
