"""What an operator can set about the models and the machine."""

from pathlib import Path

from pydantic import ConfigDict, Field, SecretStr

from antiphon.engine.config import DEFAULT_INSTRUCTIONS
from antiphon.engine.hub import default_cache_dir
from antiphon.engine.tts.settings import TtsSettings


class EngineSettings(TtsSettings):
    model_config = ConfigDict(extra="forbid", frozen=True)

    instructions: str = Field(
        DEFAULT_INSTRUCTIONS, description="The system prompt, unless a session sets its own."
    )
    asr: str = Field("openai/whisper-base", description="The ASR model: a hub id or a folder.")
    llm: str = Field(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        description="The embedded chat model: a hub id or a folder. With --llm-url it only "
        "judges whether the caller has finished.",
    )
    llm_url: str | None = Field(
        None, description="An OpenAI-compatible chat endpoint that writes the replies."
    )
    llm_model: str | None = Field(None, description="The model to ask that endpoint for.")
    llm_api_key: SecretStr | None = Field(None, description="That endpoint's key.")
    llm_context: int | None = Field(
        None,
        ge=128,
        description="Tokens of conversation to keep. Unset: 2048 embedded, 8192 with --llm-url.",
    )
    smart_turn: Path | None = Field(
        None, description="A Smart Turn v3 ONNX file, as further evidence for the end of a turn."
    )
    cache_dir: Path = Field(
        default_factory=default_cache_dir, description="Where converted models are kept."
    )
    threads: int | None = Field(
        None, ge=1, description="Threads for one model call. Unset: the cores, at most 4."
    )
    lanes: int | None = Field(
        None, ge=1, description="Model calls that run at once. Unset: cores divided by threads."
    )
    stage_timeout_s: float = Field(
        20, gt=0, description="How long a stage may take over one result before it counts as hung."
    )
    max_reply_s: float = Field(300, gt=0, description="The longest spoken reply, in seconds.")
