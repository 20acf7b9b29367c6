"""What each of a client's commands does to the parts of its session."""

from collections.abc import Callable
from dataclasses import replace

from antiphon.engine.config import SessionConfig
from antiphon.engine.session import commands, outputs
from antiphon.engine.session.commands import Cause, Command, Refused
from antiphon.engine.session.hearing import caller_items
from antiphon.engine.session.parts import SessionParts
from antiphon.engine.session.speaking.queue import CLIENT_FIRST_S
from antiphon.engine.turns.signals import Decision, Step

CarryOut = Callable[[Step], None]
"""Acts on the turn policy's decisions."""


def obey(parts: SessionParts, command: Command, carry_out: CarryOut) -> None:
    """Raises Refused. Audio does not come this way, since the front end must see it first."""
    match command:
        case commands.Configure(config):
            _configure(parts, config)
        case commands.Commit(respond, may_repeat):
            _commit(parts, respond, may_repeat, carry_out)
        case commands.PressKey(key):
            if parts.assistant.would_yield:
                carry_out(Step("keypad", (Decision.YIELD,)))
            parts.keypad.press(key)
        case commands.ClearInput(unanswered):
            _clear_input(parts, unanswered)
        case commands.AddItem():
            _add_item(parts, command)
        case commands.GetItem(item_id):
            parts.emit(outputs.ItemFound(parts.context.conversation.get(item_id)))
        case commands.DeleteItem(item_id):
            parts.context.conversation.delete(item_id)
        case commands.Truncate(item_id, heard_s):
            parts.assistant.truncate(item_id, heard_s)
        case commands.Acknowledge(item_id, played_s):
            parts.assistant.acknowledge(item_id, played_s)
        case commands.Respond():
            parts.queue.request(command)
        case commands.Cancel(response_id):
            _cancel(parts, response_id)
        case commands.ClearOutput(response_id, confirm):
            parts.assistant.clear(response_id, confirm)
            parts.chain.clear()
        case commands.ExtendWait(tool_call_id):
            parts.tools.extend(tool_call_id)
        case commands.SetAttached(attached):
            parts.assistant.set_attached(attached)
            parts.share.attached = attached
        case commands.HangUp(goodbye):
            parts.queue.close(goodbye)


def _configure(parts: SessionParts, config: SessionConfig) -> None:
    parts.context.config = config
    parts.echo.enabled = config.echo_cancellation
    parts.front_end.reduce_noise = config.noise_reduction
    parts.model.configure(config)
    if not config.answers_turns:
        parts.assistant.drafts.withdraw()
    if config.transcribe_only:
        parts.queue.decline()
        parts.queue.cancel_queued()


def _commit(
    parts: SessionParts, respond: bool | None, may_repeat: bool, carry_out: CarryOut
) -> None:
    config = parts.context.config
    repeated = parts.input.commit(parts.listener.utterance is not None, may_repeat)
    parts.chain.input_ended()
    if repeated:
        previous_id = parts.context.conversation.previous_id(repeated)
        parts.emit(outputs.Committed(repeated, previous_id))
        if respond and not config.answers_turns and not parts.assistant.replying:
            parts.queue.add_turn(repeated)
    else:
        if parts.assistant.would_yield and parts.caller_has_floor():
            # A commit ends the turn under any duplex model, and interrupts a reply as speech does.
            carry_out(Step("commit", (Decision.YIELD,)))
        answer = config.answers_turns if respond is None else respond
        parts.end_turn(answer, parts.front_end.drain(), 0 if respond else CLIENT_FIRST_S)
    if not (parts.queue.waiting or parts.assistant.open):
        parts.assistant.drafts.withdraw()
        parts.emit(outputs.Listening("not_asked", parts.assistant.replies_cut))


def _clear_input(parts: SessionParts, unanswered: bool) -> None:
    if unanswered:
        parts.queue.decline()
        parts.queue.cancel_queued()
    parts.listener.discard(parts.front_end.drain())
    parts.assistant.drafts.withdraw()
    parts.input.clear()


def _add_item(parts: SessionParts, command: commands.AddItem) -> None:
    item = command.item
    # The client has been told these ids, though their items may not exist yet.
    unfinished = (parts.listener.utterance, parts.assistant.open, *parts.queue.side.open)
    if any(each and each.item_id == item.id for each in unfinished):
        raise Refused(Cause.DUPLICATE_ITEM, f"the id {item.id!r} belongs to a turn in progress")
    if item.kind == "user" and command.after is None:
        item = replace(item, over=parts.assistant.playhead())
    caller_items.add_item(parts.context, item, command.after, command.audio)
    if item.kind == "user" and item.text:
        parts.model.add_text(item.text)
        parts.idle.caller_spoke()
    if item.kind == "result":
        if parts.tools.answered(item.call_id):
            parts.timer.tools_answered(parts.context.now())
        delay_s = CLIENT_FIRST_S if command.client_may_ask else 0
        parts.queue.result_added(item.call_id, command.respond, delay_s)
    elif command.respond:
        parts.queue.add_pending_reply(CLIENT_FIRST_S)


def _cancel(parts: SessionParts, response_id: str | None) -> None:
    response = parts.assistant.open
    if response and response_id in (None, response.id):
        parts.assistant.stop("cancelled")
        parts.chain.clear()
    else:
        parts.queue.side.cancel(response_id)
