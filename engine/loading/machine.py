"""Chooses the recognizer by the machine, where nobody has named one."""

import logging
from typing import TypeVar

import psutil

from antiphon.engine.asr.parakeet import converted_parakeet
from antiphon.engine.errors import SetupError
from antiphon.engine.loading import usable_cores
from antiphon.engine.settings import PARAKEET, EngineSettings

log = logging.getLogger(__name__)

Settings = TypeVar("Settings", bound=EngineSettings)

# On fewer cores, Parakeet makes a reply take over a quarter longer than Whisper does.
_CORES_FOR_PARAKEET = 4
_MEMORY_FOR_PARAKEET = 7 * 2**30


def with_best_recognizer(settings: Settings) -> Settings:
    """Blocks while Parakeet is fetched, the first time that it is chosen."""
    if "asr" in settings.model_fields_set or settings.asr_url or settings.asr_backend:
        return settings
    if (settings.asr_device or settings.device) != "cpu":
        return settings
    cores = min(usable_cores(), settings.threads or _CORES_FOR_PARAKEET)
    if cores < _CORES_FOR_PARAKEET or psutil.virtual_memory().total < _MEMORY_FOR_PARAKEET:
        log.info(
            "transcribing with %s, since Parakeet wants four cores and 8 GB. For far fewer errors "
            "and slower replies, give --asr %s",
            settings.asr,
            PARAKEET,
        )
        return settings
    log.info(
        "transcribing with %s (a download of 2.5 GB), since this machine can run it. For the "
        "smaller Whisper, give --asr %s",
        PARAKEET,
        settings.asr,
    )
    try:
        converted_parakeet(PARAKEET, settings.cache_dir, "cpu")
    except SetupError as error:
        # A machine without a network that was set up with Whisper must still start.
        log.warning("transcribing with %s after all: %s", settings.asr, error)
        return settings
    return settings.model_copy(update={"asr": PARAKEET})
