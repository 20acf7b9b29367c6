"""Enters the caller's turns and the client's own items in the history, and reports each step."""

from dataclasses import replace
from functools import partial

from antiphon.engine.asr.recording import transcribe_recording
from antiphon.engine.audio.pcm import Samples
from antiphon.engine.jobs import Failure
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Cause, Refused
from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.hearing.utterance import Utterance
from antiphon.engine.session.history.items import Item, new_id

_IDLE_CUE = "(I have been silent for a while. Ask me briefly whether I am still there.)"


def commit_turn(context: SessionContext, utterance: Utterance) -> None:
    """Adds the turn to the history at once. It has no text until `complete_turn`."""
    _commit(context, Item(utterance.item_id, "user", status="in_progress", spoken=True))


def complete_turn(context: SessionContext, utterance: Utterance) -> None:
    duration_s = utterance.end_s - utterance.start_s
    item = Item(utterance.item_id, "user", utterance.text, spoken=True, duration_s=duration_s)
    _complete(context, replace(item, over=utterance.over), utterance.failure)


def commit_silence(context: SessionContext, start_s: float, end_s: float) -> None:
    """A turn without words, which tells the LLM that the caller has gone quiet."""
    item = Item(new_id("item"), "user", spoken=True, cue=_IDLE_CUE)
    context.emit(outputs.SilenceTimedOut(item.id, start_s, end_s))
    _commit(context, item)
    _complete(context, item, None)


def add_item(
    context: SessionContext, item: Item, after: str | None = None, audio: Samples | None = None
) -> None:
    if item.kind == "result" and not item.call_id:
        raise Refused(Cause.UNKNOWN_TOOL_CALL, "a tool's output needs the call_id that it answers")
    added = item if audio is None else replace(item, status="in_progress")
    previous_id = context.conversation.add(added, after)
    context.emit(outputs.ItemAdded(added, previous_id))
    if audio is None:
        context.emit(outputs.ItemDone(item, previous_id))
        return
    context.jobs.start(
        "asr",
        partial(_transcribe, context, audio),
        lambda text: _complete(context, replace(item, text=text), None),
        lambda failure: _complete(context, item, failure),
    )


async def _transcribe(context: SessionContext, audio: Samples) -> str:
    stages = context.stages
    options = replace(context.config.hinted_transcription, expected_language=context.language)
    passages = transcribe_recording(audio, stages.recognizer, stages.vad, stages.compute, options)
    return "".join([passage.text async for passage in passages])


def _commit(context: SessionContext, item: Item) -> None:
    previous_id = context.conversation.add(item)
    context.emit(outputs.Committed(item.id, previous_id))
    context.emit(outputs.ItemAdded(item, previous_id))


def _complete(context: SessionContext, item: Item, failure: Failure | None) -> None:
    context.conversation.update(item)
    context.emit(outputs.Transcribed(item, failure))
    context.emit(outputs.ItemDone(item, context.conversation.previous_id(item.id)))
