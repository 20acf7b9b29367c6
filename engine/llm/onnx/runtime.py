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
from antiphon.engine.llm.embedded.runtime import ATTENTION_LAYERS, Piece
from antiphon.engine.llm.embedded.scores import Scores
from antiphon.engine.llm.loader import CHECKPOINT_FILES
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.onnx_session import interruptible_run, open_session

# Named after the adapter too, so that a new one is never shadowed by an old conversion.
RECIPE = f"llm-slots-{adapter.version()}"


def converted_llm(source: str, cache_dir: Path) -> Path:
    def convert(target: Path) -> None:
        checkpoint = hub.fetch(source, CHECKPOINT_FILES)
        _require_attention(source, checkpoint)
        hub.run_converter(source, "antiphon.engine.llm.onnx.convert", checkpoint, target)

    return hub.converted(cache_dir, RECIPE, source, convert)


def _require_attention(source: str, checkpoint: Path) -> None:
    """Refuses recurrent layers. The builder converts them, but they have no KV cache to rewind."""
    try:
        config = json.loads((checkpoint / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot convert {source}: it has no readable config.json") from error
    layers = set(config.get("text_config", config).get("layer_types") or ())
    if others := sorted(layers - ATTENTION_LAYERS):
        raise SetupError(f"{source} has {others[0]} layers; run it with --llm-backend torch")


class OnnxRuntime:
    can_speculate = True

    def __init__(self, folder: Path, threads: int, context: int) -> None:
        model = json.loads((folder / "genai_config.json").read_text("utf-8"))["model"]
        decoder = model["decoder"]
        self.context = min(context, int(model["context_length"]))
        self.adapted = (folder / adapter.MERGED_MARK).exists()
        self._session = open_session(folder / "model.onnx", threads)
        self._inputs = {each.name for each in self._session.get_inputs()}
        self.slots = sum(name.startswith("tokens.") for name in self._inputs)
        layers, heads = decoder["num_hidden_layers"], decoder["num_key_value_heads"]
        self._shape = (layers, 2, 1, heads, self.context, decoder["head_size"])
        # Attention cannot be given no tokens, so a slot that is not in use works on this.
        self._scratch = _State((*self._shape[:4], 1, self._shape[5]))

    def new_state(self) -> "_State":
        return _State(self._shape)

    def copy(self, source: "_State", target: "_State", length: int) -> None:
        target.memory[..., :length, :] = source.memory[..., :length, :]

    def forward(self, pieces: Sequence[Piece]) -> list[list[Scores]]:
        first, *others = (piece.state for piece in pieces)
        # Binding a cache is slow, with a call for each layer. So a state keeps a binding with its
        # own cache in slot 0, and only the other pieces' caches are bound for each pass.
        if first.binding is None:
            first.binding = self._session.io_binding()
            first.binding.bind_output("logits")  # bound first, so it is output 0
            _bind(first.binding, [first, *[self._scratch] * (self.slots - 1)], from_slot=0)
        binding = first.binding
        for name, array in _layout(pieces, self.slots).items():
            if name in self._inputs:
                binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        _bind(binding, others, from_slot=1)
        try:
            with interruptible_run() as options:
                self._session.run_with_iobinding(binding, options)
        finally:
            _bind(binding, [self._scratch] * len(others), from_slot=1)
        rows = iter(np.array(binding.get_outputs()[0].numpy()[0], np.float32))
        return [[Scores.of(next(rows)) for _ in range(piece.rows)] for piece in pieces]


def _layout(pieces: Sequence[Piece], slots: int) -> dict[str, Any]:
    """The inputs that `slots.add_slots` describes, and those that only some architectures take."""
    inputs: dict[str, Any] = {}
    tokens: list[int] = []
    positions: list[int] = []
    rows: list[int] = []
    for slot in range(slots):
        places, length = range(1), 1
        if slot < len(pieces):
            piece = pieces[slot]
            places = range(len(tokens), len(tokens) + len(piece.tokens))
            length = piece.start + len(piece.tokens)
            tokens += piece.tokens
            positions += range(piece.start, length)
            rows += places[len(places) - piece.rows :]
        inputs[f"tokens.{slot}"] = np.array(places, np.int64)
        # The length tells attention where to write, so rewinding costs nothing.
        inputs[f"last.{slot}"] = np.array([length - 1], np.int32)
        inputs[f"length.{slot}"] = np.array(length, np.int32)
    return inputs | {
        "input_ids": np.array([tokens], np.int64),
        "position_ids": np.array([positions], np.int64),
        "attention_mask": np.ones((1, max(positions) + 1), np.int64),
        "order": np.arange(len(tokens), dtype=np.int64),
        "rows": np.array(rows, np.int64),
    }


def _bind(binding: Any, states: Sequence["_State"], from_slot: int) -> None:
    for slot, state in enumerate(states, from_slot):
        for name, value in state.values.items():
            binding.bind_ortvalue_input(f"past_key_values.{name}.{slot}", value)
            binding.bind_ortvalue_output(f"present.{name}.{slot}", value)


class _State:
    """One sequence's keys and values."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        # Mapped pages cost nothing until written and go back to the system with the call.
        pages = mmap.mmap(-1, math.prod(shape) * 4)
        if hasattr(mmap, "MADV_NOHUGEPAGE"):
            with contextlib.suppress(OSError):
                pages.madvise(mmap.MADV_NOHUGEPAGE)
        self.memory = np.frombuffer(pages, np.float32).reshape(shape)
        self.values = {
            f"{layer}.{kind}": OrtValue.ortvalue_from_numpy(array)
            for layer, pair in enumerate(self.memory)
            for kind, array in zip(("key", "value"), pair, strict=True)
        }
        self.binding: Any = None
