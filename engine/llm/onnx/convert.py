"""Converts a transformers chat model to quantized ONNX. Runs as a subprocess."""

import importlib
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from antiphon.engine.llm.embedded import adapter
from antiphon.engine.llm.onnx.quantize import quantize
from antiphon.engine.llm.onnx.slots import add_slots

_BUILDER = "onnxruntime_genai.models.builder"
_SMALL_BYTES = 1_000_000_000
"""A checkpoint under this size gets eight bits. A larger one loses less at four, and gains more."""


def with_adapter(checkpoint: Path, target: Path) -> Path:
    """A copy of the checkpoint with the adapter merged into its weights."""
    shutil.copytree(checkpoint, target, ignore=shutil.ignore_patterns("model*.safetensors*"))
    files = checkpoint.glob("model*.safetensors")
    weights = {name: tensor for file in files for name, tensor in load_file(file).items()}
    adapter.merge(weights)
    save_file(weights, target / "model.safetensors", {"format": "pt"})
    return target


def _mend_smollm3() -> None:
    """Every fourth layer of SmolLM3 has no rotary embedding. The builder only turns off the one
    inside attention, and then adds a separate one, for which the graph has no positions."""
    smollm3 = importlib.import_module(_BUILDER).SmolLM3Model
    make_attention = smollm3.make_attention

    def by_layer(self: Any, layer: int, *arguments: Any, **options: Any) -> None:
        self.attention_attrs["rope"] = bool(self.no_rope_layers[layer])
        make_attention(self, layer, *arguments, **options)

    smollm3.make_attention = by_layer


def convert(checkpoint: Path, target: Path) -> None:
    small = sum(f.stat().st_size for f in checkpoint.glob("model*.safetensors")) < _SMALL_BYTES
    with tempfile.TemporaryDirectory() as scratch:
        source = checkpoint
        if adapter.fits(checkpoint):
            source = with_adapter(checkpoint, Path(scratch, "merged"))
            (target / adapter.MERGED_MARK).touch()
        sys.argv[1:] = [
            *("--input", str(source), "--output", str(target), "--cache_dir", scratch),
            *("--precision", "fp32" if small else "int4", "--execution_provider", "cpu"),
            # Logits for the last position only, and never a checkpoint's own code.
            *("--extra_options", "prune_lm_head=true", "hf_remote=false", "hf_token=false"),
            *(["shared_embeddings=false"] if small else []),
        ]
        _mend_smollm3()
        runpy.run_module(_BUILDER, run_name="__main__")
    if small:
        quantize(target / "model.onnx")
    add_slots(target / "model.onnx")
    if (settings := checkpoint / "generation_config.json").exists():
        shutil.copyfile(settings, target / settings.name)


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
