"""The machine's microphone and speaker, through sounddevice."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from antiphon.clients.audio import INPUT_RATE, OUTPUT_RATE, Samples
from antiphon.clients.errors import AudioError

_BACKLOG_MS = 30_000
# PortAudio's own "low" is shorter than a Python callback may have to wait for the interpreter.
_LATENCY_S = 0.06


async def microphone(
    rate: int = INPUT_RATE, chunk_ms: int = 200, device: int | str | None = None
) -> AsyncIterator[Samples]:
    """Yields chunks for as long as it is read. A reader that stalls loses the oldest first."""
    loop = asyncio.get_running_loop()
    chunks: deque[Samples] = deque(maxlen=_BACKLOG_MS // chunk_ms)
    arrived = asyncio.Event()

    def capture(block: Samples, *_: object) -> None:
        chunks.append(block[:, 0].copy())
        loop.call_soon_threadsafe(arrived.set)

    size = rate * chunk_ms // 1000
    with _stream("microphone", samplerate=rate, blocksize=size, device=device, callback=capture):
        while await arrived.wait():
            arrived.clear()
            while chunks:
                yield chunks.popleft()


class DeviceSpeaker:
    """A `Speaker` on a sound device. Use it as a context manager."""

    def __init__(self, device: int | str | None = None) -> None:
        self._device = device
        self._open = ExitStack()
        self._lock = threading.Lock()  # PortAudio calls `_fill` on a thread of its own.
        self._queue: deque[tuple[str, Samples]] = deque()
        self._played: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self._open.enter_context(
            _stream("speaker", samplerate=OUTPUT_RATE, device=self._device, callback=self._fill)
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def play(self, response_id: str, samples: Samples) -> None:
        with self._lock:
            self._queue.append((response_id, samples))

    def stop(self) -> None:
        with self._lock:
            self._queue.clear()

    def played_ms(self, response_id: str) -> int:
        return self._played[response_id] * 1000 // OUTPUT_RATE

    def _fill(self, block: Samples, *_: object) -> None:
        free = block[:, 0]
        with self._lock:
            while self._queue and len(free):
                response_id, samples = self._queue.popleft()
                count = min(len(samples), len(free))
                free[:count] = samples[:count]
                free = free[count:]
                self._played[response_id] += count
                if count < len(samples):
                    self._queue.appendleft((response_id, samples[count:]))
        free[:] = 0


@contextmanager
def _stream(kind: str, **options: object) -> Iterator[None]:
    sounddevice = _import_sounddevice()
    stream_type = sounddevice.InputStream if kind == "microphone" else sounddevice.OutputStream
    with ExitStack() as stack:
        try:
            stream = stream_type(channels=1, dtype="float32", latency=_LATENCY_S, **options)
            stack.enter_context(stream)
        except (sounddevice.PortAudioError, ValueError) as error:
            hint = "`python -m sounddevice` lists the devices"
            raise AudioError(f"cannot open the {kind}: {error} ({hint})") from error
        yield


def default_device_names() -> tuple[str, str]:
    """The microphone and the speaker that are used when none is named."""
    sounddevice = _import_sounddevice()
    try:
        names = [sounddevice.query_devices(kind=kind)["name"] for kind in ("input", "output")]
    except (sounddevice.PortAudioError, ValueError) as error:
        raise AudioError("plug one in; `python -m sounddevice` lists the devices") from error
    return names[0], names[1]


def _import_sounddevice() -> Any:
    try:
        import sounddevice
    except ImportError as error:
        raise AudioError("live audio needs sounddevice: pip install sounddevice") from error
    except OSError as error:
        raise AudioError(
            "live audio needs PortAudio: apt install libportaudio2, dnf install portaudio "
            "or brew install portaudio"
        ) from error
    return sounddevice
