"""Where the parts of a reply come from."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from antiphon.engine.compute import Due
from antiphon.engine.config import ReplySettings
from antiphon.engine.duplex.base import ReplyPart, WriteReply
from antiphon.engine.llm.base import Message
from antiphon.engine.session.commands import Respond
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.history.conversation import Conversation, as_messages


def prompt_for(request: Respond, conversation: Conversation) -> tuple[Message, ...]:
    if request.context is None:
        return conversation.messages()
    found = (conversation.find(each) if isinstance(each, str) else each for each in request.context)
    return as_messages([item for item in found if item])


async def answer(
    write: WriteReply,
    request: Respond,
    settings: ReplySettings,
    context: SessionContext,
    due: Due,
) -> AsyncGenerator[ReplyPart]:
    # A client may ask for the response before the turn that it has committed is transcribed.
    await context.conversation.transcripts_in.wait()
    prompt = prompt_for(request, context.conversation)
    asked = settings.request(prompt, language=context.language, aside=not request.in_history)
    async with aclosing(write(asked, due)) as parts:
        async for part in parts:
            yield part


async def given(
    parts: Iterable[ReplyPart], then: AsyncGenerator[ReplyPart] | None = None
) -> AsyncGenerator[ReplyPart]:
    for part in parts:
        yield part
    if then:
        async with aclosing(then):
            async for part in then:
                yield part
