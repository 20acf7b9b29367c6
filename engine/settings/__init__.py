"""What an operator can set about the models and the machine."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from antiphon.engine.runtime.hub import default_cache_dir
from antiphon.engine.settings.profiles import PROFILES
from antiphon.engine.settings.speech import TtsSettings

DEFAULT_INSTRUCTIONS = (
    "This is a friendly spoken conversation. Give short, direct, helpful answers."
)
WHISPER = "openai/whisper-base"
PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"
READER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def _from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _known_zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f"there is no time zone {name!r}; name one as in Europe/Paris")
    return name


class EngineSettings(TtsSettings):
    model_config = ConfigDict(extra="forbid", frozen=True)

    profile: str = Field(
        "cpu", description=f"A whole set-up: {', '.join(PROFILES)}. Other settings win over it."
    )
    device: Literal["cpu", "cuda"] = Field("cpu", description="Where models run: cpu or cuda.")
    instructions: str = Field(
        DEFAULT_INSTRUCTIONS, description="The system prompt, unless a session sets its own."
    )

    asr: str = Field(
        WHISPER, description="A Whisper, Parakeet TDT or Qwen3-ASR model: a hub id or a folder."
    )
    whisper: str = Field(
        WHISPER,
        description="The Whisper that works beside Parakeet, on partial transcripts, single words "
        "and other languages.",
    )
    asr_backend: str | None = Field(
        None,
        description="whisper, parakeet, qwen3, remote or package.module:factory. Unset: told from "
        "--asr-url and --asr.",
    )
    asr_device: Literal["cpu", "cuda"] | None = Field(
        None, description="Where Parakeet or Qwen3-ASR runs. Unset: on --device."
    )
    asr_url: str | None = Field(None, description="An OpenAI-compatible transcription endpoint.")
    asr_model: str | None = Field(None, description="The model to ask that endpoint for.")
    asr_api_key: SecretStr | None = Field(None, description="That endpoint's key.")

    llm: str = Field(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        description="The embedded chat model: a hub id or a folder. With --llm-url it only "
        "judges whether the caller has finished.",
    )
    llm_backend: str | None = Field(
        None, description="onnx, torch or package.module:factory. Unset: torch on cuda, else onnx."
    )
    llm_url: str | None = Field(
        None, description="An OpenAI-compatible chat endpoint that writes the replies."
    )
    llm_model: str | None = Field(None, description="The model to ask that endpoint for.")
    llm_api_key: SecretStr | None = Field(None, description="That endpoint's key.")
    llm_header: SecretStr | None = Field(
        None,
        description="A further header for that endpoint, as 'Name: value'. Repeat the flag, or "
        "give one header to a line.",
        json_schema_extra={"lines": True},
    )
    llm_extra_body: Annotated[dict[str, Any], BeforeValidator(_from_json)] | None = Field(
        None, description="A JSON object of fields to add to each request to that endpoint."
    )
    llm_fallback_url: str | None = Field(
        None, description="A second chat endpoint, which answers when the first fails."
    )
    llm_fallback_model: str | None = Field(
        None, description="The model to ask it for. Unset: its only one, or else --llm-model."
    )
    llm_fallback_api_key: SecretStr | None = Field(None, description="Its key.")
    llm_temperature: float | None = Field(
        None,
        ge=0,
        le=2,
        description="For sessions that set none. Unset: 0 embedded, 0.7 with --llm-url.",
    )
    llm_for_tools: str | None = Field(
        None, description="A second embedded model, which makes the tool calls in --llm's place."
    )
    reader: str = Field(
        READER,
        description="The base of the small model that reads a call for its tools' values: this "
        "hub id, or a folder with a copy of it.",
    )
    embedder: str = Field(
        "Xenova/all-MiniLM-L6-v2",
        description="The model that searches an agent's knowledge: a hub id or a folder.",
    )
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = Field(
        None,
        description='Where "today" is, such as Europe/Paris, unless the instructions give the '
        "date. Unset: this machine's.",
    )
    llm_context: int | None = Field(
        None,
        ge=128,
        description="Tokens of conversation to keep. Unset: 6144 embedded, 8192 with --llm-url.",
    )
    llm_whole_turns: int | None = Field(
        None,
        ge=1,
        description="Latest turns that an embedded model always sees word for word. Older ones "
        "are condensed. Unset: 16 on a CPU, all on a GPU.",
    )

    tts: tuple[str, ...] = Field(
        (),
        description="Kokoro, or Qwen3-TTS checkpoints, one for each task type: hub ids or folders.",
    )
    tts_backend: str | None = Field(
        None,
        description="piper, kokoro, hibari, qwen3, remote or package.module:factory. Unset: told "
        "from --tts-url and --tts.",
    )
    tts_python: str | None = Field(
        None, description="An interpreter with qwen-tts. Unset: that of `antiphon models install`."
    )
    tts_url: str | None = Field(None, description="An OpenAI-compatible speech endpoint.")
    tts_model: str | None = Field(None, description="The model to ask that endpoint for.")
    tts_api_key: SecretStr | None = Field(None, description="That endpoint's key.")
    tts_api: Literal["openai", "vllm-omni"] | None = Field(
        None, description="That endpoint's kind: openai or vllm-omni. Unset: told from its models."
    )
    tts_sample_rate: int = Field(
        24_000, ge=8000, le=96_000, description="The rate of PCM to ask that endpoint for."
    )
    ref_audio: Path | None = Field(
        None, description="A recording of the voice to clone, unless a session sends its own."
    )
    ref_text: str | None = Field(None, description="The words of that recording, for Qwen3-TTS.")
    voice_design: str | None = Field(
        None, description="A description of a voice, for Qwen3-TTS VoiceDesign."
    )

    duplex_backend: str = Field(
        "cascade",
        description="cascade (ASR, LLM and TTS), minicpmo, moshi, personaplex or "
        "package.module:factory.",
    )
    duplex: str = Field(
        "openbmb/MiniCPM-o-4_5", description="That back end's model: a hub id or a folder."
    )
    duplex_revision: str | None = Field(
        None, description="The hub commit of that model and its code. Unset: the newest."
    )
    trust_remote_code: bool = Field(False, description="Run the code that comes with that model.")
    duplex_python: str | None = Field(
        None, description="An interpreter for that model. Unset: that of `antiphon models install`."
    )
    duplex_workers: int = Field(
        1, ge=1, description="Copies of MiniCPM-o to load. Each serves one call at a time."
    )
    duplex_gpus: tuple[int, ...] = Field(
        (), description="The GPUs over which those copies are dealt, such as 0,1."
    )
    duplex_window: Literal["basic", "context", "off"] = Field(
        "basic", description="How MiniCPM-o forgets in a long call: basic, context or off."
    )
    duplex_slots: int = Field(
        4, ge=1, le=256, description="Calls that Moshi or PersonaPlex serves at once, in one batch."
    )
    duplex_voice: str = Field(
        "NATF2",
        min_length=1,
        description="PersonaPlex's voice: one of its own, or a .pt file. --ref-audio wins.",
    )
    worker_start_timeout_s: float = Field(
        600, gt=0, description="How long a worker process may take to load its model."
    )

    smart_turn: Path | None = Field(
        None,
        description="A Smart Turn v3 model, as further evidence for the end of a turn: a hub id, "
        "a folder or an ONNX file.",
    )
    end_of_turn_judge: str | None = Field(
        None, description="Your own judge of the caller's pauses: package.module:factory."
    )
    overlap_judge: str | None = Field(
        None, description="Your own judge of speech over a reply: package.module:factory."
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
    drafts: bool = Field(
        True,
        description="Start a reply in the caller's pause, before the turn is known to be over.",
    )
    apology: str = Field(
        "Sorry, something went wrong. Could you say that again?",
        max_length=300,
        description="What a caller hears when a stage fails. Empty for nothing.",
    )
    holding_phrase: str = Field(
        "",
        max_length=300,
        description="What a caller hears while a tool or the model is slow, unless a session sets "
        "its own.",
    )
    tool_timeout_s: float = Field(
        30, gt=0, description="How long a tool call may go without a result before it has failed."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_from_profile(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        name = str(values.get("profile", "cpu"))
        if name not in PROFILES:
            raise ValueError(f"there is no profile {name!r}; choose from {', '.join(PROFILES)}")
        return {**PROFILES[name].settings, **values}
