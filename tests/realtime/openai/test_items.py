import base64

import pytest

from tests.doubles.caller import DONE, DUPLEX, GA, TRANSCRIBED, pcm, user_text
from tests.doubles.stages import COUNT, Script, replying
from tests.realtime.sockets import calling, turn

pytestmark = pytest.mark.anyio

CREATE, ADDED = "conversation.item.create", "conversation.item.added"


def spoken_item(text):
    audio = base64.b64encode(pcm(turn(text, 24_000))).decode()
    return {"type": "message", "role": "user", "content": [{"type": "input_audio", "audio": audio}]}


async def test_items_keep_their_ids_and_places_and_make_the_prompt():
    script = Script()
    answer = {"role": "assistant", "content": [{"type": "output_text", "text": "B"}], "id": "b"}
    async with calling(script) as caller:
        await caller.send(CREATE, item=user_text("C", id="c"))
        await caller.send(CREATE, item=user_text("A", id="a"), previous_item_id="root")
        await caller.send(CREATE, item={"type": "message", **answer}, previous_item_id="a")
        await caller.send(CREATE, item=user_text("D", id="d"))
        assert (await caller.retrieve("b")).items() >= answer.items()
        await caller.request("conversation.item.delete", "conversation.item.deleted", item_id="d")
        await caller.reply()
    places = [(event["previous_item_id"], event["item"]["id"]) for event in caller.seen(ADDED)]
    assert places[:4] == [(None, "c"), (None, "a"), ("a", "b"), ("c", "d")]
    assert script.llm.prompt() == [("user", "A"), ("assistant", "B"), ("user", "C")]


async def test_an_item_of_audio_is_transcribed_before_it_is_answered():
    script = Script()
    async with calling(script) as caller:
        await caller.send(CREATE, item=spoken_item("what time is it"))
        await caller.reply()
    assert caller.seen(TRANSCRIBED) and script.llm.prompt() == [("user", "what time is it")]


async def test_audio_in_a_responses_own_input_is_refused_and_not_ignored():
    async with calling() as caller:
        error = await caller.refusal("response.create", response={"input": [spoken_item("yes")]})
    assert error["param"] == "response.input" and "item_reference" in error["message"]


@pytest.mark.parametrize(
    ("path", "retrieving"), [(GA, "item_retrieve_invalid_item_id"), (DUPLEX, "item_not_found")]
)
async def test_mistakes_about_items_have_the_codes_that_clients_expect(path, retrieving):
    cut = {"content_index": 0, "audio_end_ms": 0}
    mistakes = [
        ("retrieve", {"item_id": "x"}, retrieving),
        ("delete", {"item_id": "x"}, "item_not_found"),
        ("truncate", {"item_id": "x", **cut}, "item_not_found"),
        ("create", {"item": user_text("B"), "previous_item_id": "x"}, "item_not_found"),
        ("create", {"item": user_text("B", id="a")}, "item_create_duplicate_item_id"),
        ("create", {"item": {"content": [{"type": "input_file"}]}}, "bad_event"),
    ]
    async with calling(None, path) as caller:
        await caller.send(CREATE, item=user_text("A", id="a"))
        for verb, fields, code in mistakes:
            error = await caller.refusal(f"conversation.item.{verb}", event_id=verb, **fields)
            assert (error["code"], error["event_id"]) == (code, verb)
        assert (await caller.retrieve("a"))["content"][0]["text"] == "A"


async def test_a_truncate_cuts_the_item_and_an_overshoot_is_clamped():
    async with calling(replying("One two three four.")) as caller:
        item_id = (await caller.reply())["output"][0]["id"]
        for asked_ms, kept_ms, text in [(5000, 1200, "One two three four."), (600, 600, "One two")]:
            cut = {"item_id": item_id, "content_index": 0, "audio_end_ms": asked_ms}
            await caller.send("conversation.item.truncate", **cut)
            assert (await caller.retrieve(item_id))["content"][0]["transcript"] == text
            assert caller.seen("conversation.item.truncated")[-1]["audio_end_ms"] == kept_ms


async def test_playback_acks_are_cumulative_and_valid_after_the_response():
    async with calling(replying(COUNT), DUPLEX, playback_commit_policy="ack_only") as caller:
        await caller.send("response.create")
        about = {"response_id": (await caller.until(DONE))["response"]["id"]}
        for played_ms, in_force in [(0, 0), (900, 900), (300, 900)]:
            ack = {"played_ms": played_ms, **about}
            event = (await caller.request("playback.ack", "playback.acknowledged", **ack))["event"]
            assert event["played_ms"] == in_force
        kept = await caller.retrieve(event["item_id"])
        mismatch = await caller.refusal("playback.ack", played_ms=1, item_id="other", **about)
        unknown = await caller.refusal("playback.ack", played_ms=1, response_id="other")
    assert kept["content"][0]["transcript"] == "one two three"
    assert mismatch["code"] == "playback_item_mismatch"
    assert unknown["code"] == "playback_item_not_found"


async def test_an_image_is_dropped_with_one_warning_and_the_text_beside_it_is_kept(caplog):
    script = Script()
    image = {"type": "input_image", "image_url": "data:image/jpeg;base64," + "A" * 200_000}
    async with calling(script) as caller:
        for content in ([image], [image, {"type": "input_text", "text": "What is this?"}], [image]):
            await caller.send("conversation.item.create", item={"content": content})
        assert (await caller.reply())["status"] == "completed"
    assert script.llm.prompt() == [("user", "What is this?")] and not caller.seen("error")
    assert caplog.text.count("images are dropped") == 1
