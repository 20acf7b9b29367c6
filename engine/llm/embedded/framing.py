"""How a request is put to a model, which depends on what the model knows about tools."""

from enum import Enum, auto

from antiphon.engine.llm import history
from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall

CALL_MARK = "<"
"""At the start of a line, the adapted model opens a call with this."""

_NO_TOOLS_NOW = "\n(No tool can be used now.)"
# This opens a plain model's history, as an example of the tone. A small model that is only told to
# be brief tends to apologise for being an AI.
_FIRST_EXCHANGE = (Message("user", "Hello?"), Message("assistant", "Hello! How can I help you?"))
_SPOKEN = (
    "You are speaking on a call, in that role. Answer in one or two short, plain sentences, unless "
    "told otherwise. You remember all that the caller has told you on this call, and gladly say it "
    "back when asked. Answer general questions from your own knowledge. If asked for a detail of "
    "your own business that is not written above, say that you don't know it."
)


class ToolStyle(Enum):
    TEMPLATE = auto()
    """The model's own template shows tools, and it writes calls in its own format."""
    ADAPTED = auto()
    """The default model, whose adapter was trained on this file's format."""
    PLAIN = auto()
    """Any other model. It sees what the tools can do, and their results."""


def framed(request: ChatRequest, style: ToolStyle, for_reply: bool = True) -> ChatRequest:
    """The request as the template is to render it."""
    request = history.shaped(request, for_reply)
    if style is ToolStyle.ADAPTED:
        return _for_adapted_model(request, for_reply)
    if style is ToolStyle.PLAIN:
        return _for_plain_model(request, for_reply)
    return request


def tool_list(tools: tuple[Tool, ...]) -> str:
    """One line for each tool, in a fraction of the tokens that its JSON schema takes."""
    return "\n".join(f"{tool.name}({_signature(tool)}) {tool.description}" for tool in tools)


def call_text(call: ToolCall) -> str:
    return f"{call.name} {call.arguments}"


def _signature(tool: Tool) -> str:
    properties = tool.parameters.get("properties")
    fields = []
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        about = schema.get("description") or schema.get("enum") if isinstance(schema, dict) else ""
        if isinstance(about, list):
            about = " or ".join(map(str, about))
        fields.append(f"{name}: {about}" if about else name)
    return ", ".join(fields)


def _for_adapted_model(request: ChatRequest, for_reply: bool) -> ChatRequest:
    """Writes tools and their calls as plain lines. A change of wording needs a new adapter."""
    messages = []
    for message in request.messages:
        lines = [message.text, *(CALL_MARK + call_text(call) for call in message.calls)]
        messages.append(Message(message.role, "\n".join(line for line in lines if line)))
    instructions = request.instructions
    if request.tools:
        # The list stays even when no tool may be used, or the history would need a new prefill.
        instructions += f"\n\nTools:\n{tool_list(request.tools)}"
        if for_reply and request.tool_choice == "none" and messages[-1].role == "user":
            messages[-1] = Message("user", messages[-1].text + _NO_TOOLS_NOW)
    return ChatRequest(instructions, tuple(messages), opening=request.opening)


def _for_plain_model(request: ChatRequest, for_reply: bool) -> ChatRequest:
    """Tells of tools and results in prose, since a model that saw call syntax would speak it."""
    calls = {call.call_id: call for message in request.messages for call in message.calls}
    messages = list(_FIRST_EXCHANGE)
    for message in request.messages:
        if message.role == "tool":
            name = calls[message.call_id or ""].name
            note = f"(You used {name}. It returned: {message.text} Tell me that in plain words.)"
            messages.append(Message("user", note))
        elif message.text:
            messages.append(Message(message.role, message.text))
    instructions = f"{request.instructions}\n\n{_SPOKEN}".lstrip()
    if request.tools:
        abilities = "\n".join(f"- {tool.description or tool.name}" for tool in request.tools)
        instructions += f"\nOnce you have the details, you can:\n{abilities}"
    plain = ChatRequest(instructions, tuple(messages), opening=request.opening)
    return history.shaped(plain, for_reply)
