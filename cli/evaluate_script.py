"""`antiphon eval --script`: runs scripted calls, and fails if an agent misses an expectation."""

import asyncio
import json
import pkgutil
import runpy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import click

from antiphon.clients.evaluation import Line, draw_timeline
from antiphon.clients.evaluation.call import Agent
from antiphon.clients.evaluation.script import Script, parse_script
from antiphon.clients.evaluation.scripted_call import TurnResult, run_script
from antiphon.clients.terminal import printable
from antiphon.engine.runtime.text_files import read_text


def evaluate_scripts(
    paths: Sequence[Path],
    agent_name: str | None,
    line: Line,
    json_path: Path | None,
    timelines: Path | None,
) -> None:
    scripts = {path: parse_script(read_text(path), str(path)) for path in paths}
    if agent_name and any(script.tools or script.greeting for script in scripts.values()):
        raise click.UsageError("with --agent, the tools and the greeting are the agent's own")
    if agent_name and agent_name.lower().endswith(".toml"):
        from antiphon.cli.own_server import own_server

        with own_server(Path(agent_name)) as url:
            _run_all(scripts, None, replace(line, url=url), json_path, timelines)
    else:
        agent = _load_agent(agent_name) if agent_name else None
        _run_all(scripts, agent, line, json_path, timelines)


def _run_all(
    scripts: Mapping[Path, Script],
    agent: Agent | None,
    line: Line,
    json_path: Path | None,
    timelines: Path | None,
) -> None:
    results: dict[str, list[TurnResult]] = {}
    to_stderr = json_path == Path("-")
    for number, (path, script) in enumerate(scripts.items(), 1):
        turns, record = asyncio.run(run_script(script, path.parent, line, agent))
        results[str(path)] = turns
        click.echo(_report(path, turns), err=to_stderr)
        if timelines:
            draw_timeline(record, timelines / f"{path.stem}-{number:03}.png", path.name)
    if json_path:
        shown = {
            name: [asdict(turn.observed) | {"misses": turn.misses} for turn in turns]
            for name, turns in results.items()
        }
        write_json({"scripts": shown}, json_path)
    every_turn = [turn for turns in results.values() for turn in turns]
    if missed := sum(bool(turn.misses) for turn in every_turn):
        raise click.ClickException(f"{missed} of {len(every_turn)} turns missed")
    click.echo(f"All {len(every_turn)} turns passed.", err=to_stderr)


def _load_agent(name: str) -> Agent:
    source, _, function = name.rpartition(":")
    try:
        is_file = source.endswith(".py")
        agent: Agent = runpy.run_path(source)[function] if is_file else pkgutil.resolve_name(name)
    except (ImportError, OSError, AttributeError, KeyError, ValueError) as error:
        message = (
            f"cannot load {name} ({error!r}); give file.toml, file.py:function or module:function"
        )
        raise click.BadParameter(message, param_hint="--agent") from error
    if not callable(agent):
        raise click.BadParameter(f"{name} is not a function", param_hint="--agent")
    return agent


def _report(path: Path, turns: list[TurnResult]) -> str:
    lines = [str(path)]
    for number, result in enumerate(turns, 1):
        seen = result.observed
        sound = result.turn.say or result.turn.play or "(listens)"
        lines.append(f"{'MISS' if result.misses else 'ok':<4} {number:>2}  caller: {sound}")
        details = [f"heard as: {seen.transcript}"] if seen.transcript else []
        details += [f"called: {call.name}({call.arguments})" for call in seen.calls]
        details += [f"said: {seen.said}"] if seen.said else []
        details += [f"missed: {miss}" for miss in result.misses]
        lines += [" " * 9 + detail for detail in details]
    return "\n".join(map(printable, lines))


def write_json(document: object, path: Path) -> None:
    """The path - stands for standard output."""
    with click.open_file(str(path), "w") as file:
        file.write(json.dumps(document, indent=2) + "\n")
