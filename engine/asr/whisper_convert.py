"""Converts a transformers Whisper checkpoint to CTranslate2 int8. Runs as a subprocess."""

import shutil
import sys
from pathlib import Path

import numpy as np
from ctranslate2.converters import TransformersConverter
from transformers import WhisperFeatureExtractor


def convert(checkpoint: Path, target: Path) -> None:
    TransformersConverter(str(checkpoint)).convert(str(target), quantization="int8", force=True)
    shutil.copyfile(checkpoint / "tokenizer.json", target / "tokenizer.json")
    filters = WhisperFeatureExtractor.from_pretrained(checkpoint).mel_filters
    np.save(target / "mel_filters.npy", filters.astype(np.float32))


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
