import os
import subprocess
import sys

import pytest

from benchmarks.lossy.__main__ import AGENT
from tests.server_process import server_process

pytestmark = [pytest.mark.slow, pytest.mark.long]
ALONE = ["unshare", "--map-root-user", "--net"]


def test_a_booking_is_right_by_sip_and_by_webrtc_despite_loss_and_jitter():
    if not os.access("/dev/net/tun", os.W_OK) or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("this machine does not allow network namespaces with tunnels")
    # Nothing can be downloaded from inside the namespace.
    with server_process("--agent", AGENT):
        pass
    command = [*ALONE, sys.executable, "-m", "benchmarks.lossy", "-n", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "2 of 2 bookings were right" in done.stdout, done.stdout + done.stderr
