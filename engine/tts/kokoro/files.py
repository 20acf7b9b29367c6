"""Finds Kokoro's graph and voices, on the hub or in a folder laid out like its repository."""

import json
import shutil
from pathlib import Path

import numpy as np
import numpy.typing as npt

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime import hub
from antiphon.engine.tts.kokoro.languages import LANGUAGES, VOICES

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
RECIPE = "kokoro-steps-1"
MOST_PHONEMES = 510

# The first is quicker on a CPU, and is the one that is downloaded. A folder may hold either.
_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx")
_STYLE_SIZE = 256

Styles = npt.NDArray[np.float32]
"""A voice: one style vector for each number of phonemes that a clause can have."""


def voice_names(source: str) -> list[str]:
    """The voices on offer, without asking the hub. A folder may have voices of its own."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        return list(VOICES)
    found = {file.stem for file in folder.glob(f"voices/[{''.join(LANGUAGES)}][fm]_*.bin")}
    if not found:
        raise SetupError(f"{folder} has no Kokoro voices, such as voices/{VOICES[0]}.bin")
    return [*(name for name in VOICES if name in found), *sorted(found.difference(VOICES))]


def voice_source(source: str, name: str) -> str:
    return f"{source}/voices/{name}.bin"


def read_voice(source: str, name: str, cache_dir: Path) -> Styles:
    """Blocks. Only the first call for each voice needs the network."""
    in_repository = f"voices/{name}.bin"

    def download(folder: Path) -> None:
        fetched = hub.fetch(source, [in_repository]) / in_repository
        if not fetched.is_file():
            raise SetupError(
                f"cannot get {in_repository} from {source}. Give --tts a folder that holds the "
                "model and its voices, or use --tts-backend piper"
            )
        shutil.copyfile(fetched, folder / fetched.name)

    file = Path(source).expanduser() / in_repository
    if not Path(source).expanduser().is_dir():
        file = hub.converted(cache_dir, RECIPE, voice_source(source, name), download) / file.name
    try:
        return np.fromfile(file, "<f4").reshape(MOST_PHONEMES, 1, _STYLE_SIZE)
    except (OSError, ValueError) as error:
        raise SetupError(f"{file} is not a Kokoro voice ({error})") from error


def prepare_model(source: str, cache_dir: Path) -> Path:
    """The folder of the graph's steps and its vocabulary. Only the first call needs the network."""

    def convert(folder: Path) -> None:
        from antiphon.engine.tts.kokoro.graph import split_graph

        repository = hub.fetch(source, [_GRAPHS[0], "tokenizer.json"])
        graph = _graph_in(repository)
        try:
            vocabulary = json.loads((repository / "tokenizer.json").read_bytes())["model"]["vocab"]
            split_graph(graph, folder)
        except Exception as error:
            raise SetupError(f"cannot prepare {source} as a Kokoro model ({error})") from error
        (folder / "vocabulary.json").write_text(json.dumps(vocabulary))

    local = Path(source).expanduser()
    identity = str(_graph_in(local)) if local.is_dir() else source
    return hub.converted(cache_dir, RECIPE, identity, convert)


def _graph_in(folder: Path) -> Path:
    for name in _GRAPHS:
        if (folder / name).is_file():
            return folder / name
    raise SetupError(f"{folder} has neither {' nor '.join(_GRAPHS)}")
