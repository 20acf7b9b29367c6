"""What an agent is, whichever protocol its call comes by: its prompt, tools, voice and turns."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, field_validator
from pydantic_core import to_json

from antiphon.engine import config
from antiphon.engine.asr.base import TranscribeOptions
from antiphon.engine.audio.pcm import Samples
from antiphon.engine.llm.base import Tool
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.text.pronunciations import MOST_IN_A_REQUEST, checked

MAX_TEXT = 65_536
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Name = Annotated[str, Field(max_length=256)]
Phrase = Annotated[str, Field(min_length=1, max_length=4096)]
Pronunciations = Annotated[
    dict[str, str], Field(max_length=MOST_IN_A_REQUEST), AfterValidator(checked)
]
_PhraseList = Annotated[
    tuple[Annotated[str, Field(max_length=80)], ...], Field(max_length=256, fail_fast=True)
]
_DEFAULTS = config.SessionConfig()


class Transcription(BaseModel):
    model: Name = "whisper-1"
    language: Name | None = None
    languages: Annotated[tuple[Name, ...], Field(max_length=128, fail_fast=True)] | None = None
    prompt: Text | None = None
    keywords: _PhraseList | None = None

    def options(self, server_languages: tuple[str, ...]) -> TranscribeOptions:
        languages = self.languages or ((self.language,) if self.language else server_languages)
        return TranscribeOptions.among(languages, self.prompt, self.keywords or ())


class TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"
    threshold: float = Field(0.5, ge=0, le=1)
    prefix_padding_ms: int = Field(300, ge=0, le=5_000)
    silence_duration_ms: int = Field(500, ge=0, le=30_000)
    create_response: bool = True
    interrupt_response: bool = True
    idle_timeout_ms: int | None = Field(None, ge=500, le=3_600_000)

    def for_engine(self) -> config.TurnDetection:
        return config.TurnDetection(
            semantic=self.type == "semantic_vad",
            eagerness=self.eagerness,
            threshold=self.threshold,
            padding_s=self.prefix_padding_ms / 1000,
            silence_s=self.silence_duration_ms / 1000,
            create_response=self.create_response,
            interrupt_response=self.interrupt_response,
            idle_timeout_s=self.idle_timeout_ms and self.idle_timeout_ms / 1000,
        )


class TurnTaking(BaseModel, extra="forbid"):
    backchannels: _PhraseList = _DEFAULTS.phrases.backchannels
    stop_phrases: _PhraseList = _DEFAULTS.phrases.stop_phrases
    continue_phrases: _PhraseList = _DEFAULTS.phrases.continue_phrases
    lead_ms: int = Field(round(_DEFAULTS.lead_s * 1000), ge=40, le=30_000)
    echo_cancellation: bool = _DEFAULTS.echo_cancellation
    ignore_background: bool = _DEFAULTS.ignore_background
    follow_new_voices: bool = _DEFAULTS.follow_new_voices
    keypad_wait_ms: int = Field(round(_DEFAULTS.keypad_wait_s * 1000), ge=0, le=60_000)
    hang_up_after_prompts: int | None = Field(_DEFAULTS.hang_up_after_prompts, ge=0, le=100)


class FunctionTool(BaseModel):
    type: Literal["function"] = "function"
    name: str = Field(min_length=1, max_length=128)
    description: Text | None = None
    parameters: dict[str, Any] | None = None
    confirm: bool | None = None

    def for_engine(self) -> Tool:
        parameters = self.parameters or {"type": "object", "properties": {}}
        return Tool(self.name, self.description or "", parameters, bool(self.confirm))


class AgentSpec(BaseModel):
    instructions: Text = config.DEFAULT_INSTRUCTIONS
    tools: tuple[FunctionTool, ...] = Field((), max_length=128, fail_fast=True)
    tool_choice: Name = "auto"
    max_output_tokens: Annotated[int, Field(ge=1, le=1_000_000)] | Literal["inf"] = "inf"
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: Name | None = None
    voice: Name = "default"
    speed: float = Field(1.0, ge=0.25, le=4)
    ref_text: Text | None = None
    pronunciations: Pronunciations = {}
    input_audio_transcription: Transcription | None = Transcription()
    turn_detection: TurnDetection | None = TurnDetection(type="semantic_vad")
    turn_taking: TurnTaking = TurnTaking()
    holding_phrase: Annotated[str, Field(max_length=300)] | None = None
    holding_after_ms: int = Field(round(_DEFAULTS.holding_after_s * 1000), ge=0, le=60_000)
    tool_timeout_s: float | None = Field(None, gt=0, le=86_400)

    @field_validator("tools")
    @classmethod
    def _tools_fit(cls, tools: tuple[FunctionTool, ...]) -> tuple[FunctionTool, ...]:
        fields = [tool.model_dump() for tool in tools]
        # The first is never the longer, and is many times quicker with a huge text.
        if (
            len(to_json(fields)) > 4 * MAX_TEXT
            or len(json.dumps(fields, allow_nan=False)) > 4 * MAX_TEXT
        ):
            raise ValueError(f"the tools may take at most {4 * MAX_TEXT} characters of JSON")
        return tools

    def reply_settings(self, ref_audio: Samples | None) -> config.ReplySettings:
        return config.ReplySettings(
            instructions=self.instructions,
            speech=SpeechOptions(
                self.voice,
                self.speed,
                ref_audio=ref_audio,
                ref_text=self.ref_text,
                pronunciations=tuple(self.pronunciations.items()),
                language_over_voice=True,
            ),
            tools=tuple(tool.for_engine() for tool in self.tools),
            tool_choice=self.tool_choice,
            temperature=self.temperature,
            reasoning_effort=self.reasoning_effort,
            max_tokens=None if self.max_output_tokens == "inf" else self.max_output_tokens,
        )

    def session_config(
        self, ref_audio: Samples | None, server_languages: tuple[str, ...]
    ) -> config.SessionConfig:
        turns = self.turn_taking
        hints = self.input_audio_transcription or Transcription()
        return config.SessionConfig(
            reply=self.reply_settings(ref_audio),
            turn_detection=self.turn_detection.for_engine() if self.turn_detection else None,
            transcription=hints.options(server_languages),
            phrases=config.Phrases(turns.backchannels, turns.stop_phrases, turns.continue_phrases),
            lead_s=turns.lead_ms / 1000,
            echo_cancellation=turns.echo_cancellation,
            ignore_background=turns.ignore_background,
            follow_new_voices=turns.follow_new_voices,
            keypad_wait_s=turns.keypad_wait_ms / 1000,
            hang_up_after_prompts=turns.hang_up_after_prompts,
            tool_timeout_s=self.tool_timeout_s,
            holding_phrase=self.holding_phrase,
            holding_after_s=self.holding_after_ms / 1000,
        )
