"""How several server processes on one machine divide its cores, and which models they can share."""

from antiphon.engine.errors import SetupError
from antiphon.engine.loading import MOST_THREADS, usable_cores
from antiphon.engine.loading.registry import CASCADE, choose_backends
from antiphon.engine.settings import EngineSettings

_SHAREABLE = {"whisper", "parakeet", "onnx", "piper", "kokoro", "hibari", "remote", CASCADE}
"""ONNX models on the CPU, whose weights are mapped from a file, and stages with next to none."""


def count_processes(settings: EngineSettings) -> int:
    """One for each core if the models are elsewhere, and otherwise one for each lane's cores."""
    if _unshareable(settings):
        return 1
    elsewhere = settings.asr_url and settings.llm_url and settings.tts_url
    return max(1, usable_cores() // (settings.threads or (1 if elsewhere else MOST_THREADS)))


def share_of_cores(settings: EngineSettings, processes: int) -> dict[str, int]:
    """The `threads` and `lanes` of each. Left alone, each would take all the cores for its own."""
    cores = max(1, usable_cores() // processes)
    threads = settings.threads or min(cores, MOST_THREADS)
    return {"threads": threads, "lanes": settings.lanes or max(1, cores // threads)}


def require_shareable(settings: EngineSettings) -> None:
    if name := _unshareable(settings):
        raise SetupError(
            f"with --workers, each would load its own copy of {name}; serve that model behind an "
            "endpoint, or run Ray Serve replicas"
        )


def _unshareable(settings: EngineSettings) -> str | None:
    """A plugin is taken to know what it is doing."""
    chosen = choose_backends(settings)
    if chosen.asr == "parakeet" and (settings.asr_device or settings.device) == "cuda":
        return "Parakeet on a GPU"
    names = (chosen.duplex, chosen.asr, chosen.llm, chosen.tts)
    name = next((name for name in names if name not in _SHAREABLE and ":" not in name), None)
    return name and f"the {name} back end's model"
