"""Times work on a device, and sets it against the speed of the device's memory."""

import asyncio
import os
import resource
import time
from collections.abc import AsyncIterator, Callable, Iterable
from statistics import median
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from antiphon.engine.workers.programs.devices import prepare_torch
from benchmarks.gpu.stage import Stage


class Timing(NamedTuple):
    first_s: float
    """Until a stream's first output, when all the streams begin together."""
    step_s: float
    """From each of a stream's later outputs to the next."""


def prepare(device: str, threads: int, **options: Any) -> torch.dtype:
    """Sets torch up as the server does, and returns the dtype that it would use."""
    if device == "cuda" and not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} finds no GPU; try --tiny --device cpu")
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    return prepare_torch(device, threads, **options)


class Meter:
    def __init__(self, stage: Stage, **options: Any) -> None:
        threads = 1 if stage.tiny else min(os.cpu_count() or 1, 4)
        self.dtype = prepare(stage.device, threads, **options)
        self._stage = stage
        self.on_gpu = stage.device == "cuda"
        block = torch.ones(2**28 if self.on_gpu else 2**26, device=stage.device)
        # A sum only reads, as a model's step mostly does.
        self._bytes_per_s = block.nbytes / min(self.seconds(block.sum) for _ in range(5))
        device = torch.cuda.get_device_name() if self.on_gpu else "the CPU"
        speed = f"{self._bytes_per_s / 1e9:,.0f} GB/s"
        stage.say("device", f"{device}, reading {speed}; torch {torch.__version__}, {self.dtype}")

    def seconds(self, work: Callable[[], object]) -> float:
        self._finish()
        began = time.perf_counter()
        work()
        self._finish()
        return time.perf_counter() - began

    def steps(self, steps: Iterable[object]) -> Timing:
        """Times a loop that yields after each step. The first includes the prompt."""
        self._finish()
        times = [time.perf_counter()]
        for _ in steps:
            self._finish()
            times.append(time.perf_counter())
        return Timing(times[1] - times[0], (times[-1] - times[1]) / (len(times) - 2))

    async def streams(self, streams: Iterable[AsyncIterator[object]]) -> Timing:
        """Reads streams at once, and gives the medians."""
        began = time.perf_counter()

        async def read(stream: AsyncIterator[object]) -> Timing:
            times = [time.perf_counter() async for _ in stream]
            return Timing(times[0] - began, (times[-1] - times[0]) / (len(times) - 1))

        return Timing(*map(median, zip(*await asyncio.gather(*map(read, streams)), strict=True)))

    def report(
        self, what: str, streams: int, timing: Timing, step_bytes: float, frame_s: float = 0
    ) -> None:
        """`step_bytes` must be read to give every stream one more token or frame."""
        speed = f"{1 / timing.step_s:7.1f} tokens/s each"
        if frame_s:
            speed = (
                f"{timing.step_s * 1000:6.1f} ms a frame, {frame_s / timing.step_s:5.1f}x real time"
            )
        bound = step_bytes / self._bytes_per_s / timing.step_s
        first = f"{streams:2} streams  first {timing.first_s * 1000:6.0f} ms"
        self._stage.say(what, f"{first}  {speed}  {self._peak_gb():5.1f} GB  {bound:4.0%} of bound")

    def report_graphs(self, what: str, *all_graphs: Any) -> None:
        if failure := next(filter(None, (graphs.failure for graphs in all_graphs)), None):
            self._stage.failed = True
            self._stage.say(what, f"FAILED to capture, so its lines are eager: {failure}")
        elif self.on_gpu:
            self._stage.say(what, f"{sum(map(len, all_graphs))} graphs")

    def report_operators(self, what: str, streams: int, step: Callable[[], object]) -> None:
        with torch.inference_mode(), _Counting() as counting:
            step()
        each = counting.count / streams
        self._stage.say(what, f"{streams:2} streams  {each:,.0f} operators for each stream's step")

    def _finish(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def _peak_gb(self) -> float:
        """On a GPU, what torch has held since the last line. On a CPU, the process's most."""
        if not self.on_gpu:
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return peak / 1e9


class _Counting(TorchDispatchMode):
    """Counts what Python asks torch for, views included. A graph's replay asks for nothing."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += 1
        return operator(*args, **(kwargs or {}))


def weight_bytes(*modules: Any) -> int:
    return sum(weight.nbytes for module in modules for weight in module.parameters())


def cache_bytes(config: Any, dtype: torch.dtype, tokens: int) -> int:
    """The keys and values of so many tokens."""
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return (
        2 * config.num_hidden_layers * config.num_key_value_heads * head * dtype.itemsize * tokens
    )
