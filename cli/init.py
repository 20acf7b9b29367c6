"""`antiphon init`: writes a small agent to start from."""

import shlex
from importlib.resources import files
from pathlib import Path

import click

_FILES = ("agent.toml", "tools.py", "faq.md", "call.toml")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a working agent, and a scripted call that tests it, into FOLDER."""
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise click.ClickException(f"{folder} has {', '.join(taken)} already; name a new folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).write_bytes((files("antiphon.demos") / "starter" / name).read_bytes())
    except OSError as error:
        raise click.ClickException(f"cannot write to {folder}: {error.strerror}") from error
    agent, script = (shlex.quote(str(folder / name)) for name in ("agent.toml", "call.toml"))
    click.echo(f"Wrote {', '.join(_FILES)}.")
    click.echo(f"  Test it:   antiphon eval --agent {agent} --script {script}")
    click.echo(f"  Serve it:  antiphon serve --agent {agent}")
