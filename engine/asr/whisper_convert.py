"""Converts a transformers Whisper checkpoint to CTranslate2 int8. Runs as a subprocess."""

import shutil
import sys
from pathlib import Path

from ctranslate2.converters import TransformersConverter


def convert(checkpoint: Path, target: Path) -> None:
    TransformersConverter(str(checkpoint)).convert(str(target), quantization="int8", force=True)
    shutil.copyfile(checkpoint / "tokenizer.json", target / "tokenizer.json")


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
