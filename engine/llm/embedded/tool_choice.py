"""Asks a model that knows no tool format whether the caller's last words need a tool.

Offered tools in the conversation itself, a small model calls one for small talk or speaks the
call. So the question is put apart, with worked examples, and with a cache of its own.
"""

from collections.abc import Sequence

from antiphon.engine.llm.base import ChatRequest, Message, Tool
from antiphon.engine.llm.embedded.framing import call_text, tool_list
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.runtime.logits import Logits, softmax

NO_TOOL = "none"
_CALL_ABOVE = 0.75
"""The share that the tools' names need against NO_TOOL, calibrated on SmolLM2-1.7B-Instruct."""

_TASK = (
    "Decide whether the caller's last line needs one of the functions. If it does, and the caller "
    f"has given the values, write the call. Otherwise write {NO_TOOL}."
)
_LIBRARY = "renew(title) Renew a book.\nfind_film(title) Check if a film is on the shelf."
_TRAINS = "departures(station) Live train times."
_HOME = "set_heating(degrees) Set the heating.\nair_quality(town) Today's air quality."
_EXAMPLES = (
    (_LIBRARY, "Caller: Hi, how are you?", NO_TOOL),
    (_LIBRARY, "Caller: Do you stock Jaws?", 'find_film {"title": "Jaws"}'),
    (_LIBRARY, "Caller: I'd like to renew a book.", NO_TOOL),
    (_TRAINS, "Caller: Great, thanks. That's all.", NO_TOOL),
    (
        _HOME,
        "Caller: I'm going to York.\nAssistant: Lovely.\nCaller: Will I need a mask?",
        'air_quality {"town": "York"}',
    ),
    (_TRAINS, "Caller: How many wheels has a train?", NO_TOOL),
    (_HOME, "Caller: I need it at twenty in here.", 'set_heating {"degrees": "20"}'),
    (_HOME, "Caller: Hello, are you there?", NO_TOOL),
    (_TRAINS, "Caller: How is the line to Bath today?", 'departures {"station": "Bath"}'),
)
_SPEAKERS = {"user": "Caller", "assistant": "Assistant", "tool": "Result", "system": "Note"}


def question(request: ChatRequest | None) -> ChatRequest:
    """The question about `request`. With None, only the start that every such question has."""
    messages = []
    for functions, lines, answer in _EXAMPLES:
        messages += [_asking(functions, lines), Message("assistant", answer)]
    if request:
        transcript = "\n".join(_line(message) for message in request.messages)
        messages.append(_asking(tool_list(request.allowed_tools), transcript))
    return ChatRequest(_TASK, tuple(messages))


def chance_of_call(logits: Logits, template: ChatTemplate, tools: Sequence[Tool]) -> float:
    calls = list({template.encode(tool.name)[0] for tool in tools})
    chances = softmax(logits[[template.encode(NO_TOOL)[0], *calls]])
    return 1 - float(chances[0])


def wants_call(logits: Logits, template: ChatTemplate, tools: Sequence[Tool]) -> bool:
    return chance_of_call(logits, template, tools) > _CALL_ABOVE


def _asking(functions: str, transcript: str) -> Message:
    return Message("user", f"Functions:\n{functions}\n{transcript}")


def _line(message: Message) -> str:
    # On one line, so that a caller's text cannot pass for another speaker's.
    text = " ".join([*message.text.split(), *map(call_text, message.calls)])
    return f"{_SPEAKERS[message.role]}: {text}"
