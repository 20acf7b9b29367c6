"""The Realtime session in one flat shape: an agent, and what only this protocol can set."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field

from antiphon.engine import config
from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples
from antiphon.realtime.calls.agent import AgentSpec, Name
from antiphon.realtime.openai.audio_formats import canonical_format
from antiphon.realtime.openai.client_events import SampleRate

_OutputFormat = Annotated[str, BeforeValidator(lambda name: canonical_format(name, output=True))]


class NoiseReduction(BaseModel):
    type: Literal["near_field", "far_field"] = "near_field"


class SessionSpec(AgentSpec):
    type: Literal["realtime", "transcription"] = "realtime"
    model: Name = "antiphon"
    modalities: tuple[Literal["text", "audio"], ...] = Field(
        ("audio",), min_length=1, max_length=2, fail_fast=True
    )
    input_audio_format: Annotated[str, BeforeValidator(canonical_format)] = "pcm16"
    input_rate: SampleRate = OUTPUT_RATE
    output_audio_format: _OutputFormat = "pcm16"
    output_rate: SampleRate = OUTPUT_RATE
    input_audio_noise_reduction: NoiseReduction | None = None
    idle_timeout_s: float | None = Field(None, gt=0, allow_inf_nan=False)
    overlap_policy: Literal["listen_only", "barge_in_on_speech"] = "listen_only"
    playback_commit_policy: Literal["ack_only", "commit_all_on_done"] = "commit_all_on_done"
    auto_response: bool = False
    force_listen_count: int = Field(0, ge=0, le=1000)

    def merged(self, patch: dict[str, Any], defaults: Self) -> dict[str, Any]:
        """Absent keeps a value. Null restores its default, or turns off what can be off."""
        fields = self.model_dump()
        for name, value in patch.items():
            if value is None and name not in ("turn_detection", "input_audio_transcription"):
                value = getattr(defaults, name)
            elif isinstance(value, dict) and isinstance(fields[name], dict | None):
                value = {k: v for k, v in ((fields[name] or {}) | value).items() if v is not None}
            fields[name] = value
        return fields

    def reply_settings(self, ref_audio: Samples | None) -> config.ReplySettings:
        return replace(super().reply_settings(ref_audio), spoken="audio" in self.modalities)

    def session_config(
        self, ref_audio: Samples | None, server_languages: tuple[str, ...]
    ) -> config.SessionConfig:
        agent = super().session_config(ref_audio, server_languages)
        if self.overlap_policy == "barge_in_on_speech":
            agent = replace(agent, phrases=replace(agent.phrases, backchannels=()))
        if self.auto_response and self.turn_detection is None:
            agent = replace(agent, turn_detection=config.TurnDetection())
        return replace(
            agent,
            transcribe_only=self.type == "transcription",
            noise_reduction=self.input_audio_noise_reduction is not None,
            keep_only_acknowledged=self.playback_commit_policy == "ack_only",
            force_listen_units=self.force_listen_count,
        )
