"""Runs a quantized chat model on ONNX Runtime, with its KV cache updated in place."""

import contextlib
import json
import math
import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import OrtValue

from antiphon.engine.errors import SetupError
from antiphon.engine.llm.embedded import adapter
from antiphon.engine.llm.embedded.kv_cache import ATTENTION_LAYERS
from antiphon.engine.llm.opening import CHECKPOINT_FILES
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.logits import Logits
from antiphon.engine.runtime.onnx_session import open_session

# Named after the adapter too, so that a new one is never shadowed by an old conversion.
RECIPE = f"llm-{adapter.version()}"


def converted_llm(source: str, cache_dir: Path) -> Path:
    def convert(target: Path) -> None:
        checkpoint = hub.fetch(source, CHECKPOINT_FILES)
        _require_attention(source, checkpoint)
        hub.run_converter(source, "antiphon.engine.llm.onnx.convert", checkpoint, target)

    return hub.converted(cache_dir, RECIPE, source, convert)


def _require_attention(source: str, checkpoint: Path) -> None:
    """The builder converts recurrent layers too, but they have no KV cache to bind or rewind."""
    try:
        config = json.loads((checkpoint / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot convert {source}: it has no readable config.json") from error
    layers = set(config.get("text_config", config).get("layer_types") or ())
    if others := sorted(layers - ATTENTION_LAYERS):
        raise SetupError(f"{source} has {others[0]} layers; run it with --llm-backend torch")


class OnnxRuntime:
    def __init__(self, folder: Path, threads: int, context: int) -> None:
        model = json.loads((folder / "genai_config.json").read_text("utf-8"))["model"]
        decoder = model["decoder"]
        self.context = min(context, int(model["context_length"]))
        self.adapted = (folder / adapter.MERGED_MARK).exists()
        self._session = open_session(folder / "model.onnx", threads)
        self._takes_positions = any(i.name == "position_ids" for i in self._session.get_inputs())
        layers, heads = decoder["num_hidden_layers"], decoder["num_key_value_heads"]
        self._shape = (layers, 2, 1, heads, self.context, decoder["head_size"])

    def new_state(self) -> "_State":
        return _State(self._session, self._shape)

    def copy(self, source: "_State", target: "_State", length: int) -> None:
        target.memory[..., :length, :] = source.memory[..., :length, :]

    def forward(self, state: "_State", start: int, tokens: Sequence[int]) -> Logits:
        binding, end = state.binding, start + len(tokens)
        binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        # The mask's length tells attention where to write, so rewinding costs nothing.
        binding.bind_cpu_input("attention_mask", np.ones((1, end), np.int64))
        if self._takes_positions:
            binding.bind_cpu_input("position_ids", np.arange(start, end, dtype=np.int64)[None])
        binding.bind_output("logits")
        self._session.run_with_iobinding(binding)
        return np.array(binding.get_outputs()[0].numpy()[0, -1], np.float32)


class _State:
    def __init__(self, session: Any, shape: tuple[int, ...]) -> None:
        # Mapped pages cost nothing until written and go back to the system with the call.
        pages = mmap.mmap(-1, math.prod(shape) * 4)
        if hasattr(mmap, "MADV_NOHUGEPAGE"):
            with contextlib.suppress(OSError):
                pages.madvise(mmap.MADV_NOHUGEPAGE)
        self.memory = np.frombuffer(pages, np.float32).reshape(shape)
        self.binding = session.io_binding()
        self.binding.bind_output("logits")  # bound first, so it is output 0
        for layer, pair in enumerate(self.memory):
            for kind, array in zip(("key", "value"), pair, strict=True):
                value = OrtValue.ortvalue_from_numpy(array)
                self.binding.bind_ortvalue_input(f"past_key_values.{layer}.{kind}", value)
                self.binding.bind_ortvalue_output(f"present.{layer}.{kind}", value)
