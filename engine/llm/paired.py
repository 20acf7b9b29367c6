"""Two chat models as one: one speaks, and the other calls the tools.

If the calling model has a tool format of its own, it is asked first at each turn. If it has none,
the forms choose the tool calls, and it only suggests one or writes its arguments.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from antiphon.engine.compute import Due
from antiphon.engine.llm.base import Chat, ChatPart, ChatRequest, Suggester, ToolCall, Usage
from antiphon.engine.llm.embedded.model import EmbeddedModel


@dataclass(frozen=True)
class PairedModel:
    speaking: EmbeddedModel
    calling: EmbeddedModel
    supports_tools = True

    @property
    def has_tool_format(self) -> bool:
        return self.calling.has_tool_format

    def check_fits(self, request: ChatRequest) -> None:
        self.speaking.check_fits(request)
        self.calling.check_fits(request)

    def open(self) -> "PairedChat":
        return PairedChat(self.speaking.open(), self.calling.open(), self.has_tool_format)


@dataclass(frozen=True)
class PairedChat:
    speaking: Chat
    calling: Chat
    has_tool_format: bool = True

    async def suggest(self, request: ChatRequest, due: Due) -> ToolCall | None:
        calling = self.calling
        return await calling.suggest(request, due) if isinstance(calling, Suggester) else None

    async def prepare(self, request: ChatRequest, due: Due) -> None:
        if request.allowed_tools:
            await self.calling.prepare(request, due)
        await self.speaking.prepare(_for_speech(request), due)

    async def completeness(self, request: ChatRequest, due: Due) -> float | None:
        """Asks the model that will be first to reply, since scoring also prefills its prompt."""
        first = self.calling if request.allowed_tools else self.speaking
        return await first.completeness(request, due)

    async def generate(self, request: ChatRequest, due: Due) -> AsyncGenerator[ChatPart]:
        may_call = request.must_call or (self.has_tool_format and bool(request.allowed_tools))
        async with aclosing(self.calling.generate(request, due)) as choice:
            first = await anext(choice) if may_call else ""
            if isinstance(first, ToolCall) or request.must_call:
                yield first
                async for part in choice:
                    yield part
                return
            usage = Usage()
            async with aclosing(self.speaking.generate(_for_speech(request), due)) as speech:
                async for part in speech:
                    if isinstance(part, Usage):
                        usage = part
                    else:
                        yield part
            # A model that is told to say "One moment" first writes its tool call after those words.
            if may_call:
                async for part in choice:
                    if isinstance(part, ToolCall):
                        yield part
            yield usage


def _for_speech(request: ChatRequest) -> ChatRequest:
    return replace(request, tool_choice="none")
