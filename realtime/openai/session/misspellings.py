"""Finds fields in a session update that are no setting, and guesses what was meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from antiphon.realtime.calls.agent import Transcription, TurnDetection
from antiphon.realtime.openai.session.shapes import SPELLINGS, value_at
from antiphon.realtime.openai.session.spec import SessionSpec

# Stock clients send these, or send back what they were shown, and mean no mistake by it.
_IGNORED = """id object capabilities warnings expires_at client_secret ref_audio reasoning
session_id""".split()
# OpenAI's settings that do nothing here. They are no mistake either, so only the log names them.
_WITHOUT_EFFECT = """tracing prompt truncation include parallel_tool_calls
audio.input.noise_reduction.strength input_audio_noise_reduction.strength
audio.input.transcription.delay input_audio_transcription.delay""".split()
# What other libraries call the same things.
_SYNONYMS = {
    "instructions": "system_prompt system system_message system_instruction system_instructions",
    "max_output_tokens": "max_tokens max_new_tokens",
    "tools": "functions",
    "turn_detection": "vad",
    "voice": "voice_id voice_name",
    "input_audio_transcription.language": "language",
}
_MEANT = {wrong: right for right, wrongs in _SYNONYMS.items() for wrong in wrongs.split()}
_MOST_LOOKED_AT = 64
_MOST_WARNINGS = 8


def _known_paths() -> set[str]:
    paths = {*SessionSpec.model_fields, *_IGNORED, *_WITHOUT_EFFECT}
    paths.update(path for spellings in SPELLINGS.values() for path in spellings)
    for name, model in (
        ("turn_detection", TurnDetection),
        ("input_audio_transcription", Transcription),
    ):
        for parent in (name, *SPELLINGS[name]):
            paths.update(f"{parent}.{field}" for field in model.model_fields)
    return paths | {"audio", "audio.input", "audio.output", "extra_body"}


_KNOWN = _known_paths()
_GROUPS = ("audio", "audio.input", "audio.output", "turn_detection", "audio.input.turn_detection")


def misspellings(fields: dict[str, Any]) -> list[str]:
    """One sentence for each unknown field."""
    return [_warning(path) for path in islice(_unknown_paths(fields, ""), _MOST_WARNINGS)]


def ignored_fields(fields: dict[str, Any], paths: Iterable[str] = _WITHOUT_EFFECT) -> list[str]:
    """One sentence for each of these paths that the client has set."""
    named = [path for path in paths if value_at(fields, path) is not None]
    return [f"{path!r} has no effect on this server, and was ignored" for path in named]


def _unknown_paths(fields: dict[str, Any], within: str) -> Iterator[str]:
    for name, value in islice(fields.items(), _MOST_LOOKED_AT):
        path = within + name[:60]
        if path in _GROUPS and isinstance(value, dict):
            yield from _unknown_paths(value, f"{path}.")
        elif path not in _KNOWN and value is not None:
            yield path


def _warning(path: str) -> str:
    near = [_MEANT[path]] if path in _MEANT else get_close_matches(path, _KNOWN, 1, 0.7)
    hint = f"; did you mean {near[0]!r}?" if near else ""
    return f"{path!r} is not a session setting, and was ignored{hint}"
