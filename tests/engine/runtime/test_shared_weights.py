import sys

import numpy as np
import psutil
import pytest

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime import onnx_session
from antiphon.engine.runtime.onnx_graph import Graph


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory maps")
def test_shared_weights_are_mapped_from_one_file_and_give_the_same_results(tmp_path, monkeypatch):
    chance, graph = np.random.default_rng(0), Graph()
    product = graph.op("MatMul", graph.input("x", 2), chance.normal(size=(1024, 1024)).astype("f"))
    graph.save(tmp_path / "model.onnx", [product])
    inputs = {"x": chance.normal(size=(3, 1024)).astype("f")}
    (expected,) = onnx_session.open_session(tmp_path / "model.onnx", 1).run(None, inputs)
    monkeypatch.setattr(onnx_session, "_shared_folder", tmp_path)
    sessions = [onnx_session.open_session(tmp_path / "model.onnx", 1) for _ in range(2)]
    assert all(np.array_equal(each.run(None, inputs)[0], expected) for each in sessions)
    (weights,) = tmp_path.glob("*.data")
    (mapped,) = [each for each in psutil.Process().memory_maps() if each.path == str(weights)]
    assert mapped.rss >= 2 * 4 * 2**20 and not mapped.anonymous


def test_a_model_that_cannot_be_packed_is_named(tmp_path, monkeypatch):
    (tmp_path / "broken.onnx").write_bytes(b"no model")
    monkeypatch.setattr(onnx_session, "_shared_folder", tmp_path)
    with pytest.raises(SetupError, match=r"broken\.onnx: it could not be packed"):
        onnx_session.open_session(tmp_path / "broken.onnx", 1)
