"""A clinic's appointment line: it greets, finds a time, books it, says goodbye and hangs up.

python demos/clinic_agent.py            # microphone and speaker
python demos/clinic_agent.py --phone    # the server's telephone calls
"""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from antiphon.clients import (
    ClientError,
    DeviceSpeaker,
    DuplexClient,
    Tool,
    ToolCall,
    incoming_calls,
    microphone,
)
from antiphon.clients.server import DEFAULT_URL
from antiphon.clients.terminal import errors_as_messages, printable

INSTRUCTIONS = Path(__file__).with_name("clinic_prompt.txt").read_text("utf-8").strip()
GREETING = "Riverside Clinic, hello. To book an appointment, please tell me your phone number."
HOLDING_PHRASE = "One moment, please, while I look at the calendar."
GOODBYE = "Thank you for calling. Goodbye!"


async def find_time(call: ToolCall) -> str:
    await asyncio.sleep(3)  # A real clinic would ask its calendar here.
    return f"{call.arguments['day']} at 10:30 is free."


async def book_appointment(call: ToolCall) -> str:
    day = call.arguments["day"]
    click.echo(printable(f"Booked: {day} at 10:30, for {call.arguments['phone']}"))
    return f"The appointment is booked for {day} at 10:30."


async def end_call(call: ToolCall) -> str:
    call.hang_up(GOODBYE)
    return "The call has ended."


def strings(**descriptions: str) -> dict[str, Any]:
    """The JSON Schema for a few required text arguments."""
    fields = {name: {"type": "string", "description": text} for name, text in descriptions.items()}
    return {"type": "object", "properties": fields, "required": list(fields)}


TOOLS = [
    Tool(
        "find_time",
        "Look for a free appointment time on a day.",
        strings(day="The day of the week"),
        find_time,
        timeout_s=10,
    ),
    Tool(
        "book_appointment",
        "Book the appointment.",
        strings(day="The day of the week", phone="The caller's phone number"),
        book_appointment,
        confirm=True,
    ),
    Tool("end_call", "Hang up, when the caller says goodbye.", strings(), end_call),
]


def clinic_agent(url: str, **options: Any) -> DuplexClient:
    return DuplexClient(
        url,
        instructions=INSTRUCTIONS,
        greeting=GREETING,
        tools=TOOLS,
        holding_phrase=HOLDING_PHRASE,
        **options,
    )


async def talk(url: str, api_key: str | None) -> None:
    with DeviceSpeaker() as speaker:
        async with clinic_agent(url, api_key=api_key, speaker=speaker) as agent:
            await agent.stream(microphone())


async def answer_the_phone(url: str, api_key: str | None) -> None:
    async def answer(call_id: str) -> None:
        try:
            async with clinic_agent(url, api_key=api_key, call_id=call_id) as agent:
                await agent.wait_closed()
        except ClientError as error:  # One lost call must not end the others.
            click.echo(printable(error), err=True)

    calls: set[asyncio.Task[None]] = set()
    async for call in incoming_calls(url, api_key=api_key):
        calls.add(task := asyncio.create_task(answer(call.id)))
        task.add_done_callback(calls.discard)


@click.command()
@click.option("--url", default=DEFAULT_URL, show_default=True)
@click.option("--api-key", envvar="ANTIPHON_API_KEY", show_envvar=True)
@click.option("--phone", is_flag=True, help="Answer the server's telephone calls instead.")
def main(url: str, api_key: str | None, phone: bool) -> None:
    """Ring the clinic, through this machine's microphone and speaker."""
    with errors_as_messages(), suppress(KeyboardInterrupt):
        asyncio.run((answer_the_phone if phone else talk)(url, api_key))


if __name__ == "__main__":
    main()
