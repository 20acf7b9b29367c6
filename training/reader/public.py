"""Turns public data sets, written by people, into examples. docs/contributing.md credits them."""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from random import Random

from antiphon.engine.forms.reader import questions as q
from training.reader.examples import NEITHER, NO, YES, Example, example

DESCRIPTIONS = tomllib.loads(
    (Path(__file__).with_name("wording") / "public.toml").read_text("utf-8")
)


def _title(entry: str, random: Random) -> str:
    """One of an entry's "name: description" alternatives, at times without the description."""
    name, _, about = random.choice(entry.split(" | ")).partition(": ")
    return q.titled(name, about if random.random() < 0.85 else "")


def _find(value: object, text: str) -> tuple[int, int] | None:
    found = re.search(rf"(?<!\w){re.escape(str(value))}(?!\w)", text, re.I)
    return found.span() if found and str(value).strip() else None


def _given(speaker, title, text, span, before="") -> Example:
    return example(q.gives(speaker, title), text, span is not None, before, span)


def clinc(folder: Path, random: Random) -> Iterator[Example]:
    """Single requests, for telling one tool from another."""
    acts = DESCRIPTIONS["clinc"]["acts"]
    tools = DESCRIPTIONS["clinc"]["reads"] | acts
    for intent in [*tools] * 4:
        yield example(q.CHANGES, _title(tools[intent], random), intent in acts)
    for text in random.sample(
        (folder / "data/all_wiki_sents.txt").read_text("utf-8").split("\n"), 1500
    ):
        yield example(q.CLAIMS, text, NEITHER)
    domains = json.loads((folder / "data/domains.json").read_bytes()).values()
    for text, intent in json.loads((folder / "data/data_full.json").read_bytes())["train"]:
        text += random.choice((".", "?", ""))
        if intent in tools:
            yield example(q.wants("caller", _title(tools[intent], random)), text, YES)
        near = next(domain for domain in domains if intent in domain)
        others = [name for name in (near if random.random() < 0.6 else tools) if name in tools]
        if others := [name for name in others if name != intent]:
            other = _title(tools[random.choice(others)], random)
            yield example(q.wants("caller", other), text, NEITHER)
        if intent in ("yes", "no", "maybe", "repeat"):
            answer = {"yes": YES, "no": NO}.get(intent, NEITHER)
            yield example(q.AGREES, text, answer, "Is that correct?")


def snips_requests(folder: Path) -> Iterator[tuple[str, list[dict]]]:
    for path in sorted(folder.glob("2017*/*/train_*_full.json")):
        ((intent, requests),) = json.loads(path.read_text("utf-8", "replace")).items()
        for request in requests:
            yield intent, request["data"]


def snips(folder: Path, random: Random) -> Iterator[Example]:
    """Single requests with their values marked, for finding where a name begins and ends."""
    for intent, parts in snips_requests(folder):
        slots = DESCRIPTIONS["snips"][intent]
        text, spans = "", {}
        for part in parts:
            words = part["text"].rstrip()
            spans[part.get("entity")] = (len(text), len(text) + len(words))
            text += part["text"]
        present = [slot for slot in slots if slot in spans]
        for slot in {random.choice(present or list(slots)), random.choice(list(slots))}:
            # A state or a country is a fair answer to a question about the city.
            if slot in spans or not (slot == "city" and spans.keys() & {"state", "country"}):
                yield _given("caller", _title(slots[slot], random), text, spans.get(slot))


def star(folder: Path, random: Random) -> Iterator[Example]:
    """Whole typed calls, with what the agent entered in its forms."""
    tools = DESCRIPTIONS["star"]
    for path in sorted(folder.glob("dialogues/*.json")):
        dialogue = json.loads(path.read_bytes())
        kinds = ("utter", "pick_suggestion", "query")
        events = [event for event in dialogue["Events"] if event["Action"] in kinds]
        for before, said, after in zip(events, events[1:], events[2:], strict=False):
            if said["Agent"] == "User" and "confirm_booking" in before.get("ActionLabel", ""):
                books = '"Book"' in str(after.get("Constraints"))
                if (books and random.random() < 0.4) or (
                    not books and re.match(r"no\b|actually|wait", said["Text"], re.I)
                ):
                    yield example(q.AGREES, said["Text"], YES if books else NO, before["Text"])
        for said in events:
            label = said.get("ActionLabel", "")
            done = bool(re.search("successful$|succeeded|confirmed|submitted", label))
            if (done or "inform" in label) and random.random() < (0.3 if done else 0.07):
                yield example(q.CLAIMS, said["Text"], done)
        query = next((event for event in events if event["Action"] == "query"), None)
        scenario = dialogue["Scenario"]
        # In the other calls the caller changes their mind, so the first query says too little.
        if query and query["APIName"] in tools and scenario["Happy"] and not scenario["MultiTask"]:
            yield from _star_form(events[: events.index(query)], query, random)


def _star_form(events: list[dict], query: dict, random: Random) -> Iterator[Example]:
    tools = DESCRIPTIONS["star"]
    slots = dict(tools[query["APIName"]])
    tool = slots.pop("tool")
    entered = {
        name: re.sub(r'api\.\w+\(|["\[\])]', "", str(value))
        for constraint in query["Constraints"]
        for name, value in constraint.items()
    }
    turns = [
        (before if before.get("Agent") == "Wizard" else {}, said["Text"])
        for before, said in zip([{}, *events], events, strict=False)
        if said["Agent"] == "User" and len(said["Text"]) < 200
    ]
    for index, (before, text) in enumerate(turns):
        asked, label = before.get("Text", ""), before.get("ActionLabel", "")
        if label == "hello" and len(text) > 25 and len(turns[0][1]) < 15:
            yield example(q.wants("caller", _title(tool, random)), text, YES, asked)
        elif "ask_" in label and index and len(text) < 45 and random.random() < 0.3:
            yield example(q.wants("caller", _title(tool, random)), text, NEITHER, asked)
        for slot, entry in slots.items():
            value = entered.get(slot, "")
            span = _find(value, text)
            unique = list(entered.values()).count(value) == 1
            said_elsewhere = any(_find(value, other) for _, other in turns)
            if unique and (span or (said_elsewhere and random.random() < 0.25)):
                yield _given("caller", _title(entry, random), text, span, asked)


def taskmaster(folder: Path, random: Random) -> Iterator[Example]:
    """Coffee orders and cinema tickets, for read-backs and the replies to them."""
    for path in sorted(folder.glob("TM-4-2024/data/*.json")):
        for dialogue in json.loads(path.read_bytes()):
            turns = dialogue["utterances"]
            for before, said, after in zip(turns, turns[1:], turns[2:], strict=False):
                notes = said.get("annotations", ())
                calls = {note["value"] for note in notes if note["name"] == "api_call"}
                checks = re.search("confirm|correct|look right|verify", before["text"])
                if said["speaker"] == "user" and calls and checks:
                    agrees = calls == {"finish_order"}
                    if agrees or calls & {"update_order", "update_order_item", "add_order_item"}:
                        yield example(q.AGREES, said["text"], YES if agrees else NO, before["text"])
                    if random.random() < 0.1:
                        yield example(q.SEEKS_CONSENT, before["text"], YES)
                        yield example(q.CLAIMS, before["text"], NEITHER)
                    if agrees and re.search("sent|placed", after["text"]):
                        yield example(q.CLAIMS, after["text"], YES)
    seen = set()
    for path in sorted(folder.glob("TM-3-2020/reward/*.json")):
        for step in json.loads(path.read_bytes()):
            booking = json.loads(step["generation"]).get("api", {}).get("book_tickets")
            if booking and step["reward"] == 1 and step["conversation_id"] not in seen:
                seen.add(step["conversation_id"])
                turns = [turn for turn in json.loads(step["context"]) if "text" in turn]
                yield from _ticket_form(turns, booking, random)


def _ticket_form(turns: list[dict], booking: dict, random: Random) -> Iterator[Example]:
    slots = DESCRIPTIONS["tickets"]
    if len(turns) < 2 or turns[-1]["role"] != "user":
        return
    read_back, reply = turns[-2]["text"], turns[-1]["text"]
    spans = {slot: _find(booking.get(slot, ""), read_back) for slot in slots}
    if sum(map(bool, spans.values())) >= 3 and len(read_back) < 260:
        yield example(q.SEEKS_CONSENT, read_back, YES)
        yield example(q.AGREES, reply, YES, read_back)
        yield example(q.wants("agent", _title(DESCRIPTIONS["ticket_tool"], random)), read_back, YES)
        for slot, span in spans.items():
            if span:
                yield _given("agent", _title(slots[slot], random), read_back, span)
    for before, said in pairwise(turns):
        for slot, entry in slots.items():
            span = _find(booking.get(slot, ""), said["text"])
            if span and said["role"] == "user":
                yield _given("caller", _title(entry, random), said["text"], span, before["text"])


def gorilla(folder: Path, random: Random) -> Iterator[Example]:
    """Hundreds of unlike tools, as developers describe them.

    The `live` files are left out, since they hold services of Schema-Guided Dialogue.
    """
    data = folder / "berkeley-function-call-leaderboard/bfcl_eval/data"
    for name in ("BFCL_v4_simple_python.json", "BFCL_v4_multiple.json"):
        cases, answers = (
            map(json.loads, path.read_text("utf-8").splitlines())
            for path in (data / name, data / "possible_answer" / name)
        )
        for case, answer in zip(cases, answers, strict=True):
            text = case["question"][0][-1]["content"]
            ((wanted, values),) = answer["ground_truth"][0].items()
            for tool in case["function"]:
                title = q.titled(tool["name"], tool["description"])
                yield example(q.wants("caller", title), text, tool["name"] == wanted)
                fields = tool["parameters"]["properties"] if tool["name"] == wanted else {}
                for slot, schema in fields.items():
                    forms = values.get(slot, [])
                    if span := next(filter(None, (_find(form, text) for form in forms)), None):
                        title = q.titled(slot, schema.get("description", "").partition(". ")[0])
                        yield _given("caller", title, text, span)


def name_pools(folder: Path) -> dict[str, list[str]]:
    """Real names of people, places and works, for the composed calls."""
    found = defaultdict(set)
    for _, parts in snips_requests(folder):
        for part in parts:
            found[part.get("entity")].add(part["text"].strip())
    people = [name.title() for name in sorted(found["artist"]) if len(name.split()) == 2]
    return {
        "person": people,
        "first_name": [name.split()[0] for name in people],
        "city": sorted(found["city"]),
        "venue": sorted(found["restaurant_name"] | found["location_name"] | found["poi"]),
        "title": sorted(found["movie_name"] | found["track"] | found["album"]),
        "state": sorted(found["state"] | found["country"]),
    }
