"""Writes the ranker as an int8 ONNX graph. Runs as a subprocess."""

import shutil
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from antiphon.engine.forms.reader.convert import bert
from antiphon.engine.runtime.onnx_graph import Graph


def convert(checkpoint: Path, target: Path) -> None:
    net = Graph()
    states, linear = bert(net, load_file(checkpoint / "model.safetensors"), checkpoint)
    pooled = net.op("Tanh", linear(states, "bert.pooler.dense"))
    first = net.op("Gather", pooled, np.int64(0), axis=1)
    net.save(target / "model.onnx", [linear(first, "classifier")])
    shutil.copyfile(checkpoint / "tokenizer.json", target / "tokenizer.json")


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
