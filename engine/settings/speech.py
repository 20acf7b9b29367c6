"""What an operator can set about speech output."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, PositiveInt, field_validator

ChunkPolicyName = Literal["first", "ramp", "adaptive"]


class TtsSettings(BaseModel):
    voice: str = Field(
        "default",
        description="The default voice. For Piper, a name in rhasspy/piper-voices, a folder or an "
        ".onnx file; otherwise one of the back end's names.",
    )
    voices: tuple[str, ...] = Field(
        (), description="Further voices to load at start. Requests choose among loaded voices."
    )
    pronunciations: Path | None = Field(
        None, description="A file of `written = spoken` lines, for words that the voice gets wrong."
    )
    code2wav_context: int | None = Field(
        None,
        ge=0,
        description="Frames of context decoded with each chunk. Unset: the audio is exact.",
    )
    code2wav_mode: Literal["stateful", "context"] | None = Field(
        None,
        description="Qwen3-TTS: stateful, which is exact, or context, which decodes the last 72 "
        "frames again. Unset: context if --code2wav-context is set.",
    )
    chunk_policy: ChunkPolicyName = Field(
        "adaptive", description="How speech is cut into chunks: first, ramp or adaptive."
    )
    chunk_frames: PositiveInt | None = Field(
        None, description="Frames in a steady chunk. Unset: the voice's own size."
    )
    chunk_min_frames: PositiveInt | None = Field(
        None, description="Frames in the smallest chunk. Unset: the voice's own size."
    )
    chunk_capacity: int = Field(
        8, ge=0, description="first, adaptive: at this many streams the first chunk is largest."
    )
    chunk_ramp: tuple[PositiveInt, ...] = Field(
        (), description="ramp: frames in the opening chunks, such as 4,4,8,16. Unset: the voice's."
    )
    chunk_margin_ms: float = Field(
        50, ge=0, description="adaptive: buffered audio that a chunk's work must leave untouched."
    )
    chunk_smoothing: float = Field(
        0.3, gt=0, le=1, description="adaptive: weight of the newest frame time in the average."
    )
    chunk_growth_frames: PositiveInt = Field(
        2, description="adaptive: the least by which each chunk outgrows the one before."
    )
    chunk_growth_ms: float = Field(
        15, gt=0, description="adaptive: chunks grow by a frame for each such span of frame time."
    )

    @field_validator("chunk_ramp")
    @classmethod
    def _ramp_has_steps(cls, ramp: tuple[int, ...]) -> tuple[int, ...]:
        if len(ramp) == 1:
            raise ValueError("a ramp needs two or more sizes")
        return ramp
