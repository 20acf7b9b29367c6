"""Has a model write a tool call, with each token held to the tool's name and schema."""

import json
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from antiphon.engine.compute import Compute, Due
from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import Tool, ToolCall
from antiphon.engine.llm.embedded import speculation
from antiphon.engine.llm.embedded.kv_cache import KvCache
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.tool_markup import new_call_id
from antiphon.engine.runtime.logits import Logits

_MOST_TOKENS = 256
_PLACEHOLDER = re.compile(r'": "[{<]')
"""The start of a value such as "{minutes}" or "<city>", which fits a schema and says nothing."""
_CANDIDATES = 8


class ToolCallWriter:
    def __init__(self, template: ChatTemplate, compute: Compute) -> None:
        self._template = template
        self._compute = compute

    async def write(
        self,
        cache: KvCache,
        prompt: list[int],
        tools: Sequence[Tool],
        limit: int,
        due: Due,
        between: str = "",
    ) -> tuple[ToolCall | None, int]:
        """Writes the name of one of `tools` after `prompt`, then `between`, then the arguments.

        Returns the tool call, or None if `limit` came first, and the number of tokens written.
        """
        written: list[int] = []
        limit = min(limit, _MOST_TOKENS)

        async def follow(grammar: str, what: str) -> str | None:
            start = len(written)
            matcher = await self._compute.run_light(
                lambda: LLMatcher(self._vocabulary, grammar, log_level=0)
            )
            while not matcher.is_stopped():
                if len(written) >= limit:
                    return None
                # Where the grammar leaves no choice, the model need not be asked.
                tokens = await self._compute.run_light(matcher.compute_ff_tokens)
                if not tokens:
                    speculative = speculation.next_tokens(prompt, written, ())
                    logits = await cache.logits_after(prompt + written, due, speculative)
                    bias = await self._compute.run_light(matcher.compute_logit_bias)
                    allowed = np.flatnonzero(np.frombuffer(bias, np.uint8)[: len(logits)])
                    if matcher.is_accepting() and logits.argmax() not in allowed:
                        # With tools "book" and "book_table", the model has stopped at "book".
                        break
                    tokens = [self._choose(allowed, logits, written)]
                matcher.consume_tokens(tokens)
                written.extend(token for token in tokens if token not in self._template.stop_tokens)
            if matcher.is_error():
                cause = matcher.get_error().strip().partition("\n")[0][:200]
                raise StageError(f"cannot write {what}: {cause}")
            return self._template.decode(written[start:]).strip()

        names = " | ".join(json.dumps(tool.name) for tool in tools)
        name = await follow(f"start: {names}", "a tool's name")
        tool = next((tool for tool in tools if tool.name == name), None)
        if tool is None:
            return None, len(written)
        written.extend(self._template.encode(between))
        grammar = f'start: " " arguments\narguments: %json {json.dumps(_schema(tool))}'
        arguments = await follow(grammar, f"arguments that fit the schema of {tool.name}")
        call = ToolCall(new_call_id(), tool.name, arguments) if arguments else None
        return call, len(written)

    def _choose(self, allowed: NDArray[np.intp], logits: Logits, written: list[int]) -> int:
        """The likeliest token that begins no placeholder, unless the schema demands one."""
        scores = logits[allowed]
        for _ in range(min(_CANDIDATES, len(allowed))):
            best = scores.argmax()
            token = int(allowed[best])
            if not _PLACEHOLDER.search(self._template.decode([*written[-4:], token])):
                return token
            scores[best] = -np.inf
        return int(allowed[logits[allowed].argmax()])

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        """The tokens in llguidance's index. It is built at the first use, as it takes memory."""
        stops = sorted(self._template.stop_tokens)
        return LLTokenizer(self._template.tokenizer_json, eos_token=stops, slices=[])


def _schema(tool: Tool) -> dict[str, object]:
    # Other fields are forbidden, since a small model would invent some.
    closed = {"type": "object", "additionalProperties": False}
    if tool.parameters.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
        closed = {}
    options = {
        "item_separator": ", ",
        "key_separator": ": ",
        "whitespace_flexible": False,
        "coerce_one_of": True,
        "lenient": True,
    }
    return closed | tool.parameters | {"x-guidance": options}
