"""Finds a Piper voice by name or path, and keeps its streaming form in the cache."""

import re
import shutil
from pathlib import Path

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime import hub
from antiphon.engine.settings.speech import TtsSettings

DEFAULT_VOICE = "en_US-ljspeech-medium"
RECIPE = "piper-streaming-1"

_REPOSITORY = "rhasspy/piper-voices"
_NAME = re.compile(r"(?P<locale>(?P<family>[a-z]{2,3})_[A-Z]{2})-(?P<name>\w+)-(?P<quality>\w+)")


def voice_sources(settings: TtsSettings) -> list[str]:
    first = DEFAULT_VOICE if settings.voice == "default" else settings.voice
    return list(dict.fromkeys([first, *settings.voices]))


def is_piper_voice(source: str) -> bool:
    """Other back ends know their voices by short names, and never by a path."""
    return bool(_NAME.fullmatch(source)) or Path(source).expanduser().exists()


def prepare_voice(source: str, cache_dir: Path) -> tuple[str, Path]:
    """The voice's name, and the folder of its graphs. Only the first call needs the network."""
    local = _local_model(source)

    def convert(folder: Path) -> None:
        from antiphon.engine.tts.piper.graph import split_voice

        model = local or _download(source)
        config = model.with_name(model.name + ".json")
        if not config.is_file():
            raise SetupError(f"a Piper voice needs its {config.name} beside {model.name}")
        shutil.copyfile(config, folder / "config.json")
        try:
            split_voice(model, folder)
        except OSError:
            raise
        except Exception as error:
            raise SetupError(f"{model} is not a Piper voice ({error})") from error

    folder = hub.converted(cache_dir, RECIPE, str(local or source), convert)
    return local.stem if local else source, folder


def _local_model(source: str) -> Path | None:
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if source and path.is_dir():
        models = sorted(path.glob("*.onnx"))
        if len(models) != 1:
            raise SetupError(f"{path} holds {len(models)} .onnx files; name the voice's own file")
        return models[0]
    if not _NAME.fullmatch(source):
        raise SetupError(
            f"voice {source!r} is not a file, a folder or a name such as en_US-ljspeech-medium"
        )
    return None


def _download(name: str) -> Path:
    file = _NAME.sub(r"\g<family>/\g<locale>/\g<name>/\g<quality>/\g<0>.onnx", name)
    model = hub.fetch(_REPOSITORY, [file, file + ".json"]) / file
    if not model.is_file():
        raise SetupError(f"{_REPOSITORY} has no voice named {name}")
    return model
