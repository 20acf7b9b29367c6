"""Measures a server from the caller's side: scripted calls, judged by what was audible."""

from antiphon.clients.evaluation.call import Line, SimulatedCall, place_call
from antiphon.clients.evaluation.clips import Clip, load_clips, voice_clips
from antiphon.clients.evaluation.record import CallRecord, Utterance
from antiphon.clients.evaluation.report import format_table, summarize
from antiphon.clients.evaluation.scenarios import SCENARIOS, Trial, run_scenario
from antiphon.clients.evaluation.timeline import draw_timeline

__all__ = [
    "SCENARIOS",
    "CallRecord",
    "Clip",
    "Line",
    "SimulatedCall",
    "Trial",
    "Utterance",
    "draw_timeline",
    "format_table",
    "load_clips",
    "place_call",
    "run_scenario",
    "summarize",
    "voice_clips",
]
