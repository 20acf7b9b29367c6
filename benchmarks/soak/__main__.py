"""Long and heavy runs against the real server. With no command, all of them with scripted models.

python -m benchmarks.soak
python -m benchmarks.soak long-call --real-models
"""

import asyncio

import click

from benchmarks.soak import crowd, drops, hour, long_call, phones, sip_calls

_MODELS = ("cascade", "native")


@click.group(help=__doc__, invoke_without_command=True, context_settings={"show_default": True})
@click.pass_context
def main(context: click.Context) -> None:
    if context.invoked_subcommand is None:
        for command in main.commands.values():
            context.invoke(command)


@main.command("drops", help=drops.__doc__)
@click.option("--connections", default=500, type=click.IntRange(5))
@click.option("--seed", default=0)
def run_drops(connections: int, seed: int) -> None:
    asyncio.run(drops.run(connections, seed))


@main.command("sip-calls", help=sip_calls.__doc__)
@click.option("--batches", default=8, type=click.IntRange(1), help="Of 400 calls each.")
def run_sip_calls(batches: int) -> None:
    asyncio.run(sip_calls.run(batches))


@main.command("hour", help=hour.__doc__)
@click.option("--minutes", default=60, type=click.IntRange(2))
def run_hour(minutes: int) -> None:
    asyncio.run(hour.run(minutes))


@main.command("long-call", help=long_call.__doc__)
@click.option("--turns", default=200, type=click.IntRange(50))
@click.option("--real-models", is_flag=True, help="The default models, whose context fills up.")
def run_long_call(turns: int, real_models: bool) -> None:
    asyncio.run(long_call.run(turns, real_models))


@main.command("crowd", help=crowd.__doc__)
@click.option("--model", "models", type=click.Choice(_MODELS), multiple=True, default=_MODELS)
@click.option("--sessions", type=click.IntRange(1), multiple=True, default=(25, 50, 200))
@click.option("--seconds", default=20, type=click.IntRange(10))
@click.option("--front-end", is_flag=True, help="Also run Silero and the echo canceller.")
def run_crowd(
    models: tuple[str, ...], sessions: tuple[int, ...], seconds: int, front_end: bool
) -> None:
    asyncio.run(crowd.run(models, sessions, seconds, front_end))


@main.command("phones", help=phones.__doc__)
@click.option(
    "--callers", "kinds", type=click.Choice(phones.KINDS), multiple=True, default=phones.KINDS
)
@click.option("--calls", type=click.IntRange(1), multiple=True, default=(10, 50))
@click.option("--seconds", default=12, type=click.IntRange(3))
@click.option("--workers", default=1, type=click.IntRange(1))
def run_phones(kinds: tuple[str, ...], calls: tuple[int, ...], seconds: int, workers: int) -> None:
    asyncio.run(phones.run(kinds, calls, seconds, workers))


if __name__ == "__main__":
    main()
