"""The session object in each dialect's shape: nested for GA, flat for beta and duplex."""

from typing import Any

from antiphon.realtime.calls.agent import TurnTaking
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.audio_formats import audio_format, ga_format
from antiphon.realtime.openai.dialect import Dialect
from antiphon.realtime.openai.session.spec import SessionSpec

# Where else a field may be found. Any dialect may use any spelling, and later ones win.
SPELLINGS = {
    "modalities": ("output_modalities",),
    "max_output_tokens": ("max_response_output_tokens",),
    "input_audio_format": ("audio.input.format", "audio.input.format.type"),
    "output_audio_format": ("audio.output.format", "audio.output.format.type"),
    "input_rate": ("sample_rate_hz", "audio.input.sample_rate_hz", "audio.input.format.rate"),
    "output_rate": ("audio.output.sample_rate_hz", "audio.output.format.rate"),
    "input_audio_transcription": ("audio.input.transcription",),
    "input_audio_noise_reduction": ("audio.input.noise_reduction",),
    "turn_detection": ("audio.input.turn_detection",),
    "voice": ("voice.id", "audio.output.voice", "audio.output.voice.id"),
    "speed": ("audio.output.speed",),
    "reasoning_effort": ("reasoning.effort",),
    "tool_choice": ("tool_choice.name", "tool_choice.function.name"),
    "auto_response": ("extra_body.auto_response",),
    "force_listen_count": ("extra_body.force_listen_count",),
}
_DUPLEX_KEYS = {"idle_timeout_s", "overlap_policy", "playback_commit_policy", "turn_taking"}
_TOOL_WAIT_KEYS = {"holding_phrase", "holding_after_ms", "tool_timeout_s"}
_ABSENT = object()


def flat_patch(fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """What SessionSpec knows of a client's session or response object, and where each part was."""
    for path in ("audio", "audio.input", "audio.output"):
        if not isinstance(found := _at(fields, path), dict | None) and found is not _ABSENT:
            raise WireError("bad_event", f"{path} must be an object", path)
    patch = {}
    spellings = {}
    for name in SessionSpec.model_fields:
        for path in (name, *SPELLINGS.get(name, ())):
            if (value := _at(fields, path)) is not _ABSENT:
                patch[name] = value
                spellings[name] = path
    for name in ("input_audio_format", "output_audio_format"):
        if isinstance(patch.get(name), dict):  # a rate with no type
            del patch[name]
    if isinstance(patch.get("tools"), list):
        patch["tools"] = [_unwrapped(tool) for tool in patch["tools"] if not _is_mcp(tool)]
    return patch, spellings


def hosted_tools(fields: dict[str, Any]) -> list[str]:
    """A warning if there are MCP tools. Refusing them would lose the rest of the update too."""
    tools = fields.get("tools")
    if isinstance(tools, list) and any(map(_is_mcp, tools)):
        return ["MCP tools are not served, and were left out; declare function tools"]
    return []


def _is_mcp(tool: Any) -> bool:
    return isinstance(tool, dict) and tool.get("type") == "mcp"


def render(spec: SessionSpec, session_id: str, dialect: Dialect) -> dict[str, Any]:
    fields = spec.model_dump(mode="json")
    choice = spec.tool_choice
    shown: dict[str, Any] = {
        "id": session_id,
        "object": "realtime.session",
        "model": spec.model,
        "instructions": spec.instructions,
        "tools": [tool.model_dump(exclude_none=True) for tool in spec.tools],
        "tool_choice": choice,
    }
    if choice not in ("auto", "none", "required") and not dialect.flat_session:
        shown["tool_choice"] = {"type": "function", "name": choice}
    if spec.turn_taking != TurnTaking():
        shown["turn_taking"] = fields["turn_taking"]
    shown |= spec.model_dump(include={*_TOOL_WAIT_KEYS, "pronunciations"}, exclude_defaults=True)
    transcription = spec.input_audio_transcription
    heard = transcription.model_dump(exclude_none=True) if transcription else None
    if not dialect.flat_session:
        return shown | _nested(spec, heard)
    shown |= {
        "modalities": ["text", "audio"] if "audio" in spec.modalities else ["text"],
        "max_response_output_tokens": spec.max_output_tokens,
        "input_audio_transcription": heard,
        "input_audio_noise_reduction": _noise_reduction(spec),
        "turn_detection": _turn_detection(spec),
    }
    named = ("input_audio_format", "output_audio_format", "voice", "speed", "temperature")
    shown |= {name: fields[name] for name in named}
    if dialect.duplex:
        rate_in = audio_format(spec.input_audio_format, spec.input_rate).rate
        rate_out = audio_format(spec.output_audio_format, spec.output_rate).rate
        shown |= {name: fields[name] for name in _DUPLEX_KEYS} | {
            "sample_rate_hz": rate_in,
            "audio": {"input": {"sample_rate_hz": rate_in}, "output": {"sample_rate_hz": rate_out}},
        }
    return shown


def _nested(spec: SessionSpec, transcription: dict[str, Any] | None) -> dict[str, Any]:
    heard = {
        "format": ga_format(spec.input_audio_format, spec.input_rate),
        "transcription": transcription,
        "noise_reduction": _noise_reduction(spec),
        "turn_detection": _turn_detection(spec),
    }
    if spec.type == "transcription":
        kind = "realtime.transcription_session"
        return {"type": spec.type, "object": kind, "audio": {"input": heard}}
    spoken = {
        "format": ga_format(spec.output_audio_format, spec.output_rate),
        "voice": spec.voice,
        "speed": spec.speed,
    }
    return {
        "type": spec.type,
        "output_modalities": ["audio" if "audio" in spec.modalities else "text"],
        "max_output_tokens": spec.max_output_tokens,
        "audio": {"input": heard, "output": spoken},
    }


def _noise_reduction(spec: SessionSpec) -> dict[str, Any] | None:
    reduction = spec.input_audio_noise_reduction
    return reduction.model_dump() if reduction else None


def _turn_detection(spec: SessionSpec) -> dict[str, Any] | None:
    if (detection := spec.turn_detection) is None:
        return None
    unused = {"eagerness"} if detection.type == "server_vad" else {"silence_duration_ms"}
    return detection.model_dump(exclude=unused, exclude_none=True)


def value_at(fields: Any, path: str) -> Any:
    """None if the dotted path leads nowhere."""
    return None if (found := _at(fields, path)) is _ABSENT else found


def _at(fields: Any, path: str) -> Any:
    for key in path.split("."):
        if not isinstance(fields, dict) or key not in fields:
            return _ABSENT
        fields = fields[key]
    return fields


def _unwrapped(tool: Any) -> Any:
    """Takes a tool in the chat completions shape too."""
    inner = tool.get("function") if isinstance(tool, dict) else None
    if not isinstance(inner, dict):
        return tool
    return {"confirm": tool["confirm"]} | inner if "confirm" in tool else inner
