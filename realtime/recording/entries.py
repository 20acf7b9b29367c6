"""What the record says about each of a session's outputs."""

from antiphon.engine.jobs import Failure
from antiphon.engine.language.cards import mask_cards
from antiphon.engine.session import outputs
from antiphon.engine.session.history.items import Item
from antiphon.realtime.calls import notes
from antiphon.realtime.recording.format import Entry


def entry_for(output: outputs.Output) -> Entry | None:
    match output:
        case outputs.SpeechStarted(item_id):
            return {"type": "speech_started", "item_id": item_id}
        case outputs.OutputStarted(item) if item.kind == "assistant":
            return {"type": "reply_started", "item_id": item.id, "response_id": output.response_id}
        case outputs.ItemDone(item) | outputs.OutputDone(item):
            return _of_item(item)
        case outputs.ItemTruncated(item, heard_s):
            heard = {"text": item.text, "heard_s": round(heard_s, 3), "unheard": output.unheard}
            return {"type": "cut", "item_id": item.id} | heard
        case outputs.TurnDecided(reason, decisions):
            return {"type": "decision", "reason": reason, "decisions": decisions}
        case outputs.TurnTiming(response_id, stages):
            times = {f"{stage}_ms": round(seconds * 1000) for stage, seconds in stages.items()}
            return {"type": "timing", "response_id": response_id, "stages": times}
        case outputs.ResponseDone(response_id, outcome):
            return {"type": "response_done", "response_id": response_id, "outcome": outcome}
        case outputs.Transcribed(item, failure) if failure:
            return {"type": "not_recognized", "item_id": item.id}
        case Failure(stage, message):
            return {"type": "failure", "stage": stage, "message": message}
        case notes.Dialled(carrier, carrier_call_id, caller, called, outbound):
            ids = {"carrier": carrier, "carrier_call_id": carrier_call_id}
            return {"type": "caller", "from": caller, "to": called, "outbound": outbound} | ids
        case notes.Transferred(target, outcome):
            return {"type": "transfer", "to": target, "outcome": outcome}
        case notes.AgentTookCall(name=name):
            return {"type": "agent", "name": name}
    return None


def without_cards(entry: Entry) -> Entry:
    texts = ("text", "unheard", "arguments", "output", "instructions")
    if unheard := entry.get("unheard"):
        # A cut in the middle of a number would leave two parts, neither of which is a card's.
        heard = entry["text"]
        if mask_cards(heard + unheard) != mask_cards(heard) + mask_cards(unheard):
            entry = entry | {"unheard": ""}
    return entry | {name: mask_cards(entry[name]) for name in texts if name in entry}


def _of_item(item: Item) -> Entry:
    match item.kind:
        case "call":
            tool_call = {"call_id": item.call_id, "name": item.name, "arguments": item.text}
            return {"type": "tool_call"} | tool_call
        case "result":
            return {"type": "tool_result", "call_id": item.call_id, "output": item.text}
    message = {"role": item.kind, "text": item.text, "spoken": item.spoken, "status": item.status}
    return {"type": "message", "item_id": item.id} | message
