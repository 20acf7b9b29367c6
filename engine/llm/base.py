"""What a chat back end provides."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, runtime_checkable

from antiphon.engine.compute import Due

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    confirm: bool = False
    """The server holds a call of this tool back until the caller has heard it and agreed."""

    def schema(self) -> dict[str, Any]:
        """The tool as the JSON object that chat templates and chat endpoints take."""
        function = {"name": self.name, "description": self.description}
        return {"type": "function", "function": function | {"parameters": self.parameters}}


@dataclass(frozen=True)
class ToolCall:
    call_id: str
    name: str
    arguments: str
    """A JSON object."""


@dataclass(frozen=True)
class Message:
    role: Role
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """For a tool's output: the id of the tool call that it answers."""
    key: str = field(default="", compare=False)
    """Names this message from one request to the next, though its text may change."""
    cut: bool = False
    """The assistant was cut off, and `text` is the part that was heard."""
    unheard: str = ""
    """For a caller who spoke over a reply: the part of that reply which had yet to play."""
    pending: bool = False
    """The tool has not answered yet, and `text` only says so."""
    late: bool = False
    """The caller spoke between this tool's call and its output."""


def with_user_turn(history: tuple[Message, ...], text: str, key: str = "") -> tuple[Message, ...]:
    """Adds the caller's words. If the last message is also theirs, the two become one."""
    if history and history[-1].role == "user":
        return (*history[:-1], replace(history[-1], text=f"{history[-1].text} {text}"))
    return (*history, Message("user", text, key=key))


@dataclass(frozen=True)
class Excerpt:
    """A passage of an agent's documents."""

    title: str
    text: str

    @property
    def quoted(self) -> str:
        return (
            f"{self.title} {self.text}" if self.title[-1:] in "?" else f"{self.title}: {self.text}"
        )


@dataclass(frozen=True)
class Found:
    passages: tuple[Excerpt, ...] = ()
    """Those that may answer the question, best first."""
    is_sure: bool = False
    is_for_documents: bool = True
    """False for small talk, and for what the instructions answer better."""


class Knowledge(Protocol):
    async def search(self, question: str, due: Due, rivals: tuple[str, ...] = ()) -> Found:
        """`rivals` describe what else the caller may be asking for, such as a tool's work."""


@dataclass(frozen=True)
class ChatRequest:
    instructions: str
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    tool_choice: str = "auto"
    """'auto', 'none', 'required' or a tool's name."""
    temperature: float | None = None
    max_tokens: int | None = None
    opening: str = ""
    """Text that the reply already has, for the model to go on from."""
    reasoning_effort: str | None = None
    """How hard an endpoint's model is to reason. With None, it is asked not to."""
    language: str | None = None
    """The call's language, if it is known."""
    aside: bool = False
    """The reply stays out of the conversation. A summary for the client is an example."""
    knowledge: Knowledge | None = None
    """The agent's documents. The clerk searches them, so a back end need not."""
    thinker: str | None = None
    """The tool that asks a larger model, and whose answer is said word for word."""

    @property
    def allowed_tools(self) -> tuple[Tool, ...]:
        """The tools that `tool_choice` lets this reply call."""
        if self.tool_choice in ("auto", "required"):
            return self.tools
        if self.tool_choice == "none":
            return ()
        return tuple(tool for tool in self.tools if tool.name == self.tool_choice)

    @property
    def must_call(self) -> bool:
        return self.tool_choice != "auto" and bool(self.allowed_tools)


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    hit_limit: bool = False


@dataclass(frozen=True)
class FormField:
    label: str
    value: str | None
    """As it is said, or None while it is missing."""


@dataclass(frozen=True)
class FormState:
    """The form that a reply is about. Only the clerk reports one, and a back end need not."""

    status: Literal["filling", "confirming", "ready", "closed"]
    tool: str | None = None
    fields: tuple[FormField, ...] = ()


ChatPart = str | ToolCall | Usage | FormState


class Chat(Protocol):
    """One conversation's use of a model. Each request carries the whole history, so a withdrawn
    draft or a truncated reply needs no undoing: the next request simply lacks it."""

    def generate(self, request: ChatRequest, due: Due) -> AsyncGenerator[ChatPart]:
        """Yields the text as it is written, then any tool calls, then the usage."""

    async def prepare(self, request: ChatRequest, due: Due) -> str | None:
        """Works ahead, as by a prefill, for a coming request that will start like this one.

        It may return how it expects the reply to begin, so that the voice can work ahead too.
        """

    async def completeness(self, request: ChatRequest, due: Due) -> float | None:
        """The chance that the last user message ends here, if the model can tell."""


class ChatModel(Protocol):
    @property
    def supports_tools(self) -> bool: ...

    def open(self) -> Chat: ...


@runtime_checkable
class PromptLimit(Protocol):
    """Optional for a chat model. It lets the server refuse, at once, a prompt that is too long."""

    def check_fits(self, request: ChatRequest) -> None:
        """Raises InvalidInput if the instructions and tools leave no room for a conversation."""


@runtime_checkable
class Suggester(Protocol):
    """Optional for an embedded model's chat. It is not part of the public interface."""

    async def suggest(self, request: ChatRequest, due: Due) -> ToolCall | None:
        """The tool call that the model would make now. The forms may use it or ignore it."""
