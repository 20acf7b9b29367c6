"""A bad network between this process's namespace and another's. It needs Linux.

Two tunnel devices are joined by this code, since not every kernel has the netem module.
"""

import asyncio
import contextlib
import fcntl
import os
import random
import struct
import subprocess
from collections import Counter

NEAR, FAR = "10.77.0.1", "10.77.0.2"
_TUNSETIFF, _IFF_TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


class Link:
    """Each way, it loses a share of the packets and delays each by up to twice `jitter_s`."""

    def __init__(self, far_pid: int, loss: float, jitter_s: float, seed: int) -> None:
        self.packets = Counter[str]()
        self._loss, self._jitter_s, self._chance = loss, jitter_s, random.Random(seed)
        near, far = _tunnel("near"), _tunnel("far")
        inside = f"nsenter --target {far_pid} --net "
        for command in (
            f"ip link set far netns {far_pid}",
            f"ip address add {NEAR} peer {FAR} dev near",
            "ip link set near up",
            inside + f"ip address add {FAR} peer {NEAR} dev far",
            inside + "ip link set far up",
        ):
            subprocess.run(command.split(), check=True)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(near, self._pass_on, near, far)
        self._loop.add_reader(far, self._pass_on, far, near)
        self._tunnels = (near, far)

    def close(self) -> None:
        for tunnel in self._tunnels:
            self._loop.remove_reader(tunnel)

    def _pass_on(self, source: int, target: int) -> None:
        packet = os.read(source, 65_536)
        is_lost = self._chance.random() < self._loss
        self.packets["lost" if is_lost else "passed"] += 1
        if not is_lost:
            self._loop.call_later(self._chance.uniform(0, 2 * self._jitter_s), _put, target, packet)


def _put(tunnel: int, packet: bytes) -> None:
    # The far namespace goes when its process does.
    with contextlib.suppress(OSError):
        os.write(tunnel, packet)


def _tunnel(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", name.encode(), _IFF_TUN_WITHOUT_HEADER))
    return device
