"""`antiphon eval`: measures a running server on the user's own recordings."""

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from antiphon.cli.evaluate_script import evaluate_scripts, write_json
from antiphon.clients.evaluation import (
    SCENARIOS,
    CallRecord,
    Clip,
    Line,
    Trial,
    draw_timeline,
    format_table,
    load_clips,
    place_call,
    run_scenario,
    summarize,
    voice_clips,
)
from antiphon.clients.evaluation.clips import STOCK_LINES
from antiphon.clients.evaluation.timeline import require_matplotlib
from antiphon.clients.server import DEFAULT_URL
from antiphon.clients.terminal import errors_as_messages, printable

_KINDS = ("requests", "interruptions", "backchannels", "noises")
_ON_REQUEST_ONLY = ("pauses", "mute")


def _recordings(kind: str, text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(f"--{kind}", multiple=True, type=Path, metavar="PATH", help=text)


def _parse_session(_context: click.Context, _option: click.Parameter, text: str) -> object:
    try:
        settings = json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"not JSON: {error}") from error
    if not isinstance(settings, dict):
        raise click.BadParameter("must be a JSON object")
    return settings


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)), metavar="[SCENARIO]...")
@click.option("--url", default=DEFAULT_URL, show_default=True, help="The server.")
@click.option("--api-key", envvar="ANTIPHON_API_KEY", show_envvar=True, help="If it wants one.")
@_recordings("requests", "Things to answer (turns, pauses, mute).")
@_recordings("interruptions", "Speech that should stop a reply (bargein).")
@_recordings("backchannels", "Speech that should not, such as 'mm-hm' (backchannel).")
@_recordings("noises", "Sounds that are not speech (distraction, noise).")
@click.option("-n", "--limit", type=click.IntRange(1), help="At most this many clips of each kind.")
@click.option("--callers", type=click.IntRange(1), default=1, help="Calls at the same time.")
@click.option("--chunk-ms", type=click.IntRange(10, 1000), default=200, show_default=True)
@click.option("--jitter-ms", type=click.IntRange(0), default=0, help="Delay chunks by up to this.")
@click.option("--echo-db", type=click.FloatRange(max=0), help="Leak replies into the microphone.")
@click.option(
    "--patience-s",
    type=click.FloatRange(0, min_open=True),
    default=15,
    show_default=True,
    help="A request with no reply by then is unanswered.",
)
@click.option(
    "--session",
    "settings",
    default="{}",
    metavar="JSON",
    callback=_parse_session,
    help="Session settings for every call.",
)
@click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write every call's result here; - is standard output.",
)
@click.option("--timelines", type=Path, metavar="DIR", help="Draw each call into this folder.")
@click.option(
    "--script",
    "scripts",
    multiple=True,
    type=Path,
    metavar="FILE",
    help="Run this scripted call in place of the scenarios, and fail on a miss.",
)
@click.option(
    "--agent",
    metavar="FILE",
    help="The agent to call: FILE.toml, which gets a server of its own, or FILE.py:FUNCTION.",
)
@errors_as_messages()
def evaluate(
    scenarios: tuple[str, ...],
    scripts: tuple[Path, ...],
    agent: str | None,
    limit: int | None,
    callers: int,
    json_path: Path | None,
    timelines: Path | None,
    **flags: Any,
) -> None:
    """Measure a server's turn-taking as a caller hears it, or test an agent with a script.

    Each PATH is a recording or a folder of them, and each such flag can be repeated. Where speech
    is needed and none is given, the server voices some.

    Scenarios: turns, pauses, mute, bargein, backchannel, distraction, noise.
    """
    paths = {kind: flags.pop(kind) for kind in _KINDS}
    line = Line(**flags)
    if scripts and (scenarios or any(paths.values()) or callers > 1 or limit):
        raise click.UsageError("--script takes no scenarios, recordings, -n or --callers")
    if agent and not scripts:
        raise click.UsageError("--agent needs --script")
    names = list(dict.fromkeys(scenarios)) or _default_scenarios(paths)
    kinds = dict.fromkeys(SCENARIOS[name].clips for name in names)
    if "noises" in kinds and not paths["noises"]:
        raise click.UsageError("the distraction and noise scenarios need --noises")
    if timelines:
        require_matplotlib()
        timelines.mkdir(parents=True, exist_ok=True)
    if json_path:
        json_path.parent.mkdir(parents=True, exist_ok=True)
    if scripts:
        evaluate_scripts(scripts, agent, line, json_path, timelines)
        return
    results: dict[str, list[Trial]] = {}

    async def run() -> None:
        clips = {kind: load_clips(paths[kind], limit) for kind in kinds}
        async with place_call(line):
            pass  # A dead server or a refused setting is one error, not one for each call.
        for kind in [kind for kind in kinds if not clips[kind]]:
            click.echo(f"No --{kind} given: the server voices some, an easy case.", err=True)
            clips[kind] = await voice_clips(line.url, STOCK_LINES[kind][:limit], line.api_key)
        for name in names:
            trials = results.setdefault(name, [])
            await _run(name, line, clips[SCENARIOS[name].clips], callers, timelines, trials)

    try:
        asyncio.run(run())
    finally:
        if results:  # Also after Ctrl-C: the calls that were made still count.
            _report(results, line, callers, json_path)
    if failures := [trial.error for trials in results.values() for trial in trials if trial.error]:
        raise click.ClickException(f"{len(failures)} failed, the first: {printable(failures[0])}")


def _default_scenarios(paths: Mapping[str, tuple[Path, ...]]) -> list[str]:
    kinds = [kind for kind in _KINDS if paths[kind]] or list(STOCK_LINES)
    return [
        name
        for name, scenario in SCENARIOS.items()
        if scenario.clips in kinds and name not in _ON_REQUEST_ONLY
    ]


async def _run(
    name: str,
    line: Line,
    clips: list[Clip],
    callers: int,
    timelines: Path | None,
    trials: list[Trial],
) -> None:
    pictures: list[tuple[CallRecord, Path, str]] = []
    with tqdm(total=max(len(clips), callers), desc=name, leave=False, disable=None) as progress:

        def on_call(trial: Trial, record: CallRecord | None) -> None:
            trials.append(trial)
            progress.update()
            if timelines and record:
                path = timelines / f"{name}-{len(trials):03}.png"
                pictures.append((record, path, f"{name}: {trial.clip}"))

        await run_scenario(name, line, clips, callers=callers, on_call=on_call)
    # Not between calls: drawing would hold up the microphones of those still running.
    for picture in pictures:
        draw_timeline(*picture)


def _report(
    results: Mapping[str, list[Trial]], line: Line, callers: int, json_path: Path | None
) -> None:
    summaries = {name: summarize(trials) for name, trials in results.items()}
    click.echo(format_table(summaries), err=json_path == Path("-"))
    if json_path:
        conditions = {k: v for k, v in asdict(line).items() if k not in ("url", "api_key")}
        scenarios = {
            name: {"summary": summaries[name], "calls": [asdict(trial) for trial in trials]}
            for name, trials in results.items()
        }
        document = {"conditions": conditions | {"callers": callers}, "scenarios": scenarios}
        write_json(document, json_path)
