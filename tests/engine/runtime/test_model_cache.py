from concurrent.futures import ThreadPoolExecutor

import pytest

from antiphon.engine.errors import SetupError
from antiphon.engine.llm.onnx.runtime import converted_llm
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.onnx_session import open_session


class Converter:
    runs = 0

    def __call__(self, target):
        self.runs += 1
        (target / "weights").write_text("whole")


def test_an_interrupted_conversion_leaves_nothing_half_made(tmp_path):
    def interrupted(target):
        (target / "scrap").write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hub.converted(tmp_path, "recipe", "owner/model", interrupted)
    entry = hub.converted(tmp_path, "recipe", "owner/model", Converter())
    assert [file.name for file in entry.iterdir()] == ["weights"]


def test_servers_that_start_together_convert_once(tmp_path):
    convert = Converter()
    with ThreadPoolExecutor(4) as pool:
        starts = [pool.submit(hub.converted, tmp_path, "r", "a/b", convert) for _ in range(4)]
    assert len({start.result() for start in starts}) == convert.runs == 1


def test_a_folder_is_converted_again_when_its_files_change(tmp_path):
    (folder := tmp_path / "mine").mkdir()
    convert = Converter()
    for weights in ("old", None, "newer"):
        if weights:
            (folder / "model.safetensors").write_text(weights)
        hub.converted(tmp_path / "cache", "recipe", str(folder), convert)
    assert convert.runs == 2 and hub.fetch(str(folder)) == folder


def test_a_mistyped_folder_is_not_taken_for_a_hub_id(tmp_path):
    with pytest.raises(SetupError, match="neither a folder nor a hub id"):
        hub.fetch(str(tmp_path / "missing"))


def test_a_damaged_model_file_is_named(tmp_path):
    (tmp_path / "decoder.onnx").write_text("junk")
    with pytest.raises(SetupError, match=r"cannot load .*decoder\.onnx"):
        open_session(tmp_path / "decoder.onnx", 1)


def test_a_model_with_recurrent_layers_is_sent_to_torch_before_it_is_converted(tmp_path):
    (tmp_path / "config.json").write_text('{"layer_types": ["conv", "full_attention"]}')
    with pytest.raises(SetupError, match=r"conv layers.*--llm-backend torch"):
        converted_llm(str(tmp_path), tmp_path / "cache")


def test_a_conversion_draws_no_progress_bar_into_a_log(capfd):
    hub.run_converter("owner/model", "this")
    assert capfd.readouterr().err == ""
