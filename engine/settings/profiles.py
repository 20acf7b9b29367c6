"""Whole set-ups by name. A profile is nothing but settings, and any of them can be overridden."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    summary: str
    settings: Mapping[str, object]


PROFILES = {
    "cpu": Profile("Whisper, a small chat model and Piper, on two cores", {}),
    "cpu-large": Profile(
        "A chat model that knows more, and Kokoro's voices, on four or more cores",
        {
            "llm": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
            "tts": ("onnx-community/Kokoro-82M-v1.0-ONNX",),
        },
    ),
    "gpu": Profile(
        "Parakeet and SmolLM3 on a GPU, and Piper on the CPU",
        {
            "device": "cuda",
            "asr": "nvidia/parakeet-tdt-0.6b-v3",
            "llm": "HuggingFaceTB/SmolLM3-3B",
            "llm_context": 8192,
        },
    ),
    "qwen": Profile(
        "Qwen3-ASR, Qwen3 and Qwen3-TTS, on a GPU",
        {
            "device": "cuda",
            "asr": "Qwen/Qwen3-ASR-0.6B-hf",
            "llm": "Qwen/Qwen3-4B-Instruct-2507",
            "llm_context": 8192,
            "tts": ("Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice",),
        },
    ),
    "minicpmo": Profile(
        "MiniCPM-o 4.5, a native duplex model, on a GPU",
        {"device": "cuda", "duplex_backend": "minicpmo"},
    ),
    "moshi": Profile(
        "Moshi, a continuous duplex model, on a GPU",
        {"device": "cuda", "duplex_backend": "moshi", "duplex": "kyutai/moshiko-pytorch-bf16"},
    ),
    "personaplex": Profile(
        "PersonaPlex, a Moshi that takes a role and a voice, on a GPU",
        {"device": "cuda", "duplex_backend": "personaplex", "duplex": "nvidia/personaplex-7b-v1"},
    ),
}
