"""A session's fields in one flat shape, whichever dialect set them."""

import json
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, field_validator
from pydantic_core import to_json

from antiphon.engine import config
from antiphon.engine.asr.base import TranscribeOptions
from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples
from antiphon.engine.llm.base import Tool
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.text.pronunciations import MOST_IN_A_REQUEST, checked
from antiphon.realtime.openai.audio_formats import canonical_format
from antiphon.realtime.openai.client_events import MAX_TEXT, Name, SampleRate, Text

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


class NoiseReduction(BaseModel):
    type: Literal["near_field", "far_field"] = "near_field"


class TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"
    threshold: float = Field(0.5, ge=0, le=1)
    prefix_padding_ms: int = Field(300, ge=0, le=5_000)
    silence_duration_ms: int = Field(500, ge=0, le=30_000)
    create_response: bool = True
    interrupt_response: bool = True
    idle_timeout_ms: int | None = Field(None, ge=500, le=3_600_000)


class TurnTaking(BaseModel, extra="forbid"):
    backchannels: _PhraseList = _DEFAULTS.phrases.backchannels
    stop_phrases: _PhraseList = _DEFAULTS.phrases.stop_phrases
    continue_phrases: _PhraseList = _DEFAULTS.phrases.continue_phrases
    lead_ms: int = Field(round(_DEFAULTS.lead_s * 1000), ge=40, le=30_000)
    echo_cancellation: bool = _DEFAULTS.echo_cancellation
    ignore_background: bool = _DEFAULTS.ignore_background


class FunctionTool(BaseModel):
    type: Literal["function"] = "function"
    name: str = Field(min_length=1, max_length=128)
    description: Text | None = None
    parameters: dict[str, Any] | None = None
    confirm: bool | None = None


class SessionSpec(BaseModel):
    type: Literal["realtime", "transcription"] = "realtime"
    model: Name = "antiphon"
    instructions: Text = config.DEFAULT_INSTRUCTIONS
    modalities: tuple[Literal["text", "audio"], ...] = Field(
        ("audio",), min_length=1, max_length=2, fail_fast=True
    )
    max_output_tokens: Annotated[int, Field(ge=1, le=1_000_000)] | Literal["inf"] = "inf"
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: Name | None = None
    tools: tuple[FunctionTool, ...] = Field((), max_length=128, fail_fast=True)
    tool_choice: Name = "auto"
    input_audio_format: str = "pcm16"
    input_rate: SampleRate = OUTPUT_RATE
    output_audio_format: str = "pcm16"
    output_rate: SampleRate = OUTPUT_RATE
    voice: Name = "default"
    speed: float = Field(1.0, ge=0.25, le=4)
    input_audio_transcription: Transcription | None = Transcription()
    input_audio_noise_reduction: NoiseReduction | None = None
    turn_detection: TurnDetection | None = TurnDetection(type="semantic_vad")
    turn_taking: TurnTaking = TurnTaking()
    idle_timeout_s: float | None = Field(None, gt=0, allow_inf_nan=False)
    overlap_policy: Literal["listen_only", "barge_in_on_speech"] = "listen_only"
    playback_commit_policy: Literal["ack_only", "commit_all_on_done"] = "commit_all_on_done"
    auto_response: bool = False
    force_listen_count: int = Field(0, ge=0, le=1000)
    ref_text: Text | None = None
    pronunciations: dict[str, str] = Field({}, max_length=MOST_IN_A_REQUEST)
    holding_phrase: Annotated[str, Field(max_length=300)] | None = None
    holding_after_ms: int = Field(round(_DEFAULTS.holding_after_s * 1000), ge=0, le=60_000)
    tool_timeout_s: float | None = Field(None, gt=0, le=86_400)

    @field_validator("input_audio_format", mode="before")
    @classmethod
    def _input_format(cls, name: object) -> str:
        return canonical_format(name)

    @field_validator("output_audio_format", mode="before")
    @classmethod
    def _output_format(cls, name: object) -> str:
        return canonical_format(name, output=True)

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

    @field_validator("pronunciations")
    @classmethod
    def _entries_can_be_followed(cls, entries: dict[str, str]) -> dict[str, str]:
        return checked(entries)

    def merged(self, patch: dict[str, Any], defaults: Self) -> Self:
        """Absent keeps a value. Null restores its default, or turns off what can be off."""
        fields = self.model_dump()
        for name, value in patch.items():
            if value is None and name not in ("turn_detection", "input_audio_transcription"):
                value = getattr(defaults, name)
            elif isinstance(value, dict) and isinstance(fields[name], dict | None):
                value = {k: v for k, v in ((fields[name] or {}) | value).items() if v is not None}
            fields[name] = value
        return self.model_validate(fields)

    def reply_settings(self, ref_audio: Samples | None) -> config.ReplySettings:
        empty = {"type": "object", "properties": {}}
        return config.ReplySettings(
            instructions=self.instructions,
            spoken="audio" in self.modalities,
            speech=SpeechOptions(
                self.voice,
                self.speed,
                ref_audio=ref_audio,
                ref_text=self.ref_text,
                pronunciations=tuple(self.pronunciations.items()),
                language_over_voice=True,
            ),
            tools=tuple(
                Tool(t.name, t.description or "", t.parameters or empty, bool(t.confirm))
                for t in self.tools
            ),
            tool_choice=self.tool_choice,
            temperature=self.temperature,
            reasoning_effort=self.reasoning_effort,
            max_tokens=None if self.max_output_tokens == "inf" else self.max_output_tokens,
        )

    def session_config(
        self, ref_audio: Samples | None, server_languages: tuple[str, ...]
    ) -> config.SessionConfig:
        taking = self.turn_taking
        hints = self.input_audio_transcription or Transcription()
        phrases = config.Phrases(taking.backchannels, taking.stop_phrases, taking.continue_phrases)
        if self.overlap_policy == "barge_in_on_speech":
            phrases = replace(phrases, backchannels=())
        return config.SessionConfig(
            reply=self.reply_settings(ref_audio),
            turn_detection=self._turn_detection(),
            transcription=hints.options(server_languages),
            transcribe_only=self.type == "transcription",
            phrases=phrases,
            lead_s=taking.lead_ms / 1000,
            echo_cancellation=taking.echo_cancellation,
            ignore_background=taking.ignore_background,
            noise_reduction=self.input_audio_noise_reduction is not None,
            keep_only_acknowledged=self.playback_commit_policy == "ack_only",
            force_listen_units=self.force_listen_count,
            tool_timeout_s=self.tool_timeout_s,
            holding_phrase=self.holding_phrase,
            holding_after_s=self.holding_after_ms / 1000,
        )

    def _turn_detection(self) -> config.TurnDetection | None:
        if (wanted := self.turn_detection) is None:
            return config.TurnDetection() if self.auto_response else None
        return config.TurnDetection(
            semantic=wanted.type == "semantic_vad",
            eagerness=wanted.eagerness,
            threshold=wanted.threshold,
            padding_s=wanted.prefix_padding_ms / 1000,
            silence_s=wanted.silence_duration_ms / 1000,
            create_response=wanted.create_response,
            interrupt_response=wanted.interrupt_response,
            idle_timeout_s=wanted.idle_timeout_ms and wanted.idle_timeout_ms / 1000,
        )
