"""Verdicts on a finished call. A measure that does not apply to the call is None."""

import numpy as np

from antiphon.clients.evaluation.record import CallRecord

Measures = dict[str, bool | float | None]

_NOTICEABLE_STALL_S = 0.03


def measure_turn(record: CallRecord) -> Measures:
    """The caller made one request."""
    asked_s = record.utterances[0].end_s
    heard = np.concatenate([np.zeros(0), *record.audible.values()])
    cut_in = bool((heard < asked_s).any())
    answered = bool((heard >= asked_s).any())
    clean = answered and not cut_in
    return {
        "answered": answered,
        "cut_in": cut_in,
        "reply_ms": _ms(heard.min() - asked_s) if clean else None,
        "stalled": starved_s(record) > _NOTICEABLE_STALL_S if clean else None,
    }


def measure_interruption(record: CallRecord) -> Measures:
    """The caller spoke over the first reply, to stop it."""
    if _ended_before_overlap(record):
        return {"stopped_early": True, "stopped": None, "stop_ms": None}
    onset_s, heard = record.utterances[0].start_s, _first_reply(record)
    stopped = _first_status(record) == "cancelled"
    return {
        "stopped_early": False,
        "stopped": stopped,
        "stop_ms": _ms(max(0, heard[-1] - onset_s)) if stopped else None,
    }


def measure_tolerance(record: CallRecord) -> Measures:
    """The caller made a sound over the first reply, and wants it to go on."""
    if _ended_before_overlap(record):
        return {"stopped_early": True, "kept": None, "gap_ms": None}
    sound, heard = record.utterances[0], _first_reply(record)
    status = _first_status(record)
    kept = status == "completed" or (status is None and bool(heard[-1] > sound.end_s))
    silences = np.diff(heard[heard > sound.start_s], prepend=sound.start_s)
    gap_ms = _ms(silences.max(initial=0))
    return {"stopped_early": False, "kept": kept, "gap_ms": gap_ms if kept else None}


def measure_phantom(record: CallRecord) -> Measures:
    """There was a noise in an idle call, and nobody spoke."""
    return {"phantom": bool(record.of("response.created") or record.caller_text)}


def starved_s(record: CallRecord) -> float:
    """How long the speaker sat empty in the middle of replies, holds aside."""
    starved, runs_dry_s, playing = 0.0, 0.0, None
    for event in record.events:
        if event["type"] == "overlap.decision":
            playing = None
        elif event["type"] == "response.audio.delta":
            if event["response_id"] == playing:
                starved += max(0, event["at_s"] - runs_dry_s)
            runs_dry_s = max(runs_dry_s, event["at_s"]) + event["duration_s"]
            playing = event["response_id"]
    return starved


def _first_reply(record: CallRecord) -> np.ndarray:
    return next(iter(record.audible.values()), np.zeros(0))


def _first_status(record: CallRecord) -> str | None:
    return next((event["response"]["status"] for event in record.of("response.done")), None)


def _ended_before_overlap(record: CallRecord) -> bool:
    onset_s = record.utterances[0].start_s
    ended = any(event["at_s"] < onset_s for event in record.of("response.done"))
    return ended or not len(_first_reply(record))


def _ms(seconds: float) -> int:
    return round(float(seconds) * 1000)
