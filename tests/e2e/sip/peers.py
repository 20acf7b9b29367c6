"""Other people's telephone software, on loopback: baresip, Kamailio and SIPp."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import soundfile

from antiphon.engine.audio.pcm import PcmDecoder
from antiphon.engine.audio.resample import resample
from tests.server_process import free_port, stop

RATES = {"PCMU": 8_000, "G722": 16_000}


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, f"these tests need {name}; .ci/run shows which package has it"
    return found


def wait_until(condition, within_s=60):
    deadline = time.monotonic() + within_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


@contextmanager
def running(log, *command):
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield
    finally:
        stop(process, 3)
        print(f"{log}:\n{log.read_text(errors='replace')[-3000:]}")


@contextmanager
def kamailio(folder):
    """Yields its address, and a function that waits for an account to register."""
    address, log = f"127.0.0.1:{free_port()}", folder / "kamailio.log"
    config = Path(__file__).with_name("kamailio.cfg")
    options = ("-DD", "-E", "-m", 16, "-M", 4, "-Y", folder, "-f", config, "-l", f"udp:{address}")
    with running(log, program("kamailio"), *options):
        yield address, lambda user: wait_until(lambda: f"registered {user}" in log.read_text())


class Baresip:
    """A telephone that answers by itself. Its microphone plays files, and its ear records."""

    def __init__(self, folder, user, codec):
        self.folder, self.rate = folder, RATES[codec]
        self.port, self.control_port = free_port(), free_port()
        self.address = f"sip:{user}@127.0.0.1:{self.port}"
        self._received, self._files = b"", 0

    def command(self, command, params=""):
        text = json.dumps({"command": command, "params": params})
        self.control.sendall(f"{len(text)}:{text},".encode())

    def events(self, kind):
        with suppress(BlockingIOError):
            self._received += self.control.recv(2**16, socket.MSG_DONTWAIT)
        return self._received.count(f'"type":"{kind}"'.encode())

    def sound_file(self, speech):
        """baresip hangs up at the end of a file, so silence follows the speech."""
        self._files += 1
        path = self.folder / f"{self._files}.wav"
        audio = np.pad(resample(speech, 24_000, self.rate), (0, 200 * self.rate))
        soundfile.write(path, audio, self.rate, "PCM_16")
        return path

    def say(self, speech):
        self.command("ausrc", f"aufile,{self.sound_file(speech)}")
        time.sleep(len(speech) / 24_000)

    def heard(self):
        """All of the first call so far."""
        files = sorted(self.folder.glob("dump-*-dec.wav"))
        return PcmDecoder().decode(files[0].read_bytes()[44:] if files else b"")

    def hears_sound(self, last_s=0.6):
        return bool(abs(self.heard()[-round(last_s * self.rate) :]).max(initial=0) > 0.02)

    def hear_out(self):
        """Waits for a reply, and returns it once it is over."""
        start = len(self.heard())
        wait_until(self.hears_sound)
        wait_until(lambda: not self.hears_sound(1.5))
        return self.heard()[start:]


@contextmanager
def baresip(folder, user, codec="PCMU", registrar=None):
    folder.mkdir()
    phone = Baresip(folder, user, codec)
    login = f"@{registrar}>;auth_pass=swordfish;regint=60" if registrar else "@127.0.0.1>;regint=0"
    codecs = f"{codec}/{phone.rate}/1"
    (folder / "accounts").write_text(f"<sip:{user}{login};answermode=auto;audio_codecs={codecs}\n")
    modules = "g711 g722 aufile aubridge sndfile account menu ctrl_tcp".split()
    settings = [
        f"sip_listen 127.0.0.1:{phone.port}",
        "net_interface 127.0.0.1",
        "dns_server 127.0.0.1:9",
        f"ctrl_tcp_listen 127.0.0.1:{phone.control_port}",
        f"audio_source aufile,{phone.sound_file(np.zeros(1, 'f'))}",
        "audio_player aubridge,ear",
        "audio_alert aubridge,bell",
        f"snd_path {folder}",
        "module_path /usr/lib/baresip/modules",
        *(f"module{'_app' * (name in modules[-3:])} {name}.so" for name in modules),
    ]
    (folder / "config").write_text("\n".join(settings) + "\n")

    def connected():
        phone.control = socket.socket()
        if phone.control.connect_ex(("127.0.0.1", phone.control_port)):
            phone.control.close()
            return False
        return True

    with running(folder / "log", program("baresip"), "-f", folder):
        wait_until(connected, 10)
        with phone.control:
            yield phone


def sipp(port, calls, folder):
    own = ["-i", "127.0.0.1", "-p", free_port(), "-mi", "127.0.0.1", "-mp", free_port()]
    own += ["-ci", "127.0.0.1", "-cp", free_port()]
    load = ["-m", calls, "-r", 40, "-l", 20, "-d", 300, "-rtp_echo", "-nostdin", "-timeout", "90s"]
    command = [program("sipp"), "-sn", "uac", f"127.0.0.1:{port}", *own, *load, "-timeout_error"]
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-1000:]
