"""Converts a transformers chat model to int4 ONNX. Runs as a subprocess."""

import runpy
import shutil
import sys
import tempfile
from pathlib import Path


def convert(checkpoint: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sys.argv[1:] = [
            *("--input", str(checkpoint), "--output", str(target), "--cache_dir", scratch),
            *("--precision", "int4", "--execution_provider", "cpu"),
            # Logits for the last position only, and never a checkpoint's own code.
            *("--extra_options", "prune_lm_head=true", "hf_remote=false", "hf_token=false"),
        ]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    if (settings := checkpoint / "generation_config.json").exists():
        shutil.copyfile(settings, target / settings.name)


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
