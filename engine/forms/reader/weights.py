"""The reader's weights: a public cross-encoder, and an adapter made by `training/reader`."""

import hashlib
from pathlib import Path

from antiphon.engine.runtime import hub

BASE_FILES = ("config.json", "tokenizer.json", "model.safetensors")
ADAPTER = Path(__file__).with_name("adapter.safetensors")


def recipe() -> str:
    """Named after the adapter, so that a new one is never shadowed by an old conversion."""
    return f"reader-{hashlib.sha256(ADAPTER.read_bytes()).hexdigest()[:8]}"


def converted_reader(source: str, cache_dir: Path) -> Path:
    def convert(target: Path) -> None:
        checkpoint = hub.fetch(source, BASE_FILES)
        hub.run_converter(source, "antiphon.engine.forms.reader.convert", checkpoint, target)

    return hub.converted(cache_dir, recipe(), source, convert)
