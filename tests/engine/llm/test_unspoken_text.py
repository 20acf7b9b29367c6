"""Reasoning and tool calls in a model's text, however they are written and cut into tokens."""

import json
import time

import pytest
from hypothesis import given, settings, strategies

from antiphon.engine.llm.base import Tool, ToolCall
from antiphon.engine.llm.reasoning import ReasoningFilter
from antiphon.engine.llm.tool_markup import ToolMarkup

LIGHT = Tool("set_light", "", {"properties": {"room": {"type": "string"}, "on": {}}})
CUTS = pytest.mark.parametrize("cut", [list, lambda text: [text]], ids=["letters", "whole"])


def read(pieces):
    markup = ToolMarkup([LIGHT])
    parts = [*map(markup.push, pieces), *markup.finish()]
    calls = [json.loads(part.arguments) for part in parts if isinstance(part, ToolCall)]
    return "".join(part for part in parts if isinstance(part, str)), calls


@CUTS
@pytest.mark.parametrize(
    "text",
    [
        "<thinking>Hm.</thinking> It is noon.",
        "<Thought>Hm.</Thought>It is noon.",
        "It is <reasoning>Hm.</reasoning>noon.",
        "<think>Hm <reflection>or</reflection> so.</think>It is noon.",
        "[THINK]Hm.[/THINK]It is noon.",
        "◁think▷Hm.◁/think▷It is noon.",
        "<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>It is noon.",
        "<|channel>thought\nHm.<channel|>It is noon.",
        "It is noon.<thinking>And never closed",
    ],
)
def test_reasoning_is_not_spoken_in_any_of_its_tags(text, cut):
    reasoning = ReasoningFilter()
    assert "".join(map(reasoning.push, cut(text))) + reasoning.finish() == "It is noon."


@CUTS
@pytest.mark.parametrize("text", ["2 < 3, I think [1]", "Use <b> or <thi"])
def test_what_only_looks_like_a_reasoning_tag_is_spoken(text, cut):
    reasoning = ReasoningFilter()
    assert "".join(map(reasoning.push, cut(text))) + reasoning.finish() == text


@CUTS
@pytest.mark.parametrize(
    "code",
    [
        'set_light(room="hall (top)", on=True)',
        "[set_light(room='hall (top)', on=true)]",
        'functions.set_light({"room": "hall (top)", "on": true})',
        '`set_light("hall (top)", True)`',
        '```tool_code\nprint(default_api.set_light(room="hall (top)", on=True))\n```',
    ],
)
def test_a_call_written_as_code_is_made_and_not_spoken(code, cut):
    assert read(cut(f"Sure. {code}")) == ("Sure. ", [{"room": "hall (top)", "on": True}])


@CUTS
@pytest.mark.parametrize(
    "text", ["Use set_light now.", "reset_light(1) it is", "The set_light(s) work.", "It is set"]
)
def test_words_that_only_look_like_code_are_spoken(text, cut):
    assert read(cut(text)) == (text, [])


@pytest.mark.parametrize(
    "unit", ['{"a":', '{"', '{"a"}', "set_light(", "set_light(x) ", "<function=", "s ", "["]
)
def test_markup_is_read_in_a_time_that_follows_its_length(unit):
    began = time.process_time()
    read([unit * (300_000 // len(unit))])
    assert time.process_time() - began < 1


@pytest.mark.parametrize(
    "text",
    [
        '[TOOL_CALLS]set_light[ARGS]{"on": NaN}',
        '<tool_call>{"name": "set_light", "arguments": {"on": [-Infinity]}}',
        "<function=set_light><parameter=on>1e999</parameter></function>",
        "set_light(on=NaN)",
    ],
)
def test_a_call_never_carries_a_number_that_json_lacks(text):
    assert read([text])[1] == []


PIECES = """<tool_call> <function=set_light> <parameter=on> </parameter> </function> [TOOL_CALLS]
[ARGS] set_light ( ) [ ] { } " "name": "on": on= NaN 1 , ` a""".split()


@settings(derandomize=True, deadline=None, max_examples=200)
@given(strategies.lists(strategies.sampled_from([*PIECES, " ", "\n"])))
def test_markup_reads_the_same_however_it_is_cut(pieces):
    text = "".join(pieces)
    assert read(pieces) == read([text]) == read(text)
    json.dumps(read(pieces), allow_nan=False)
