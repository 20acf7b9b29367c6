"""A chat model that runs in this process, and what its conversations share."""

import time
from statistics import median

from antiphon.engine.compute import Compute, at_once
from antiphon.engine.errors import InvalidInput
from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest
from antiphon.engine.llm.embedded.chat import EmbeddedChat
from antiphon.engine.llm.embedded.completeness import Completeness, prompt_for
from antiphon.engine.llm.embedded.context import ContextWindow, Prompts
from antiphon.engine.llm.embedded.framing import ToolStyle
from antiphon.engine.llm.embedded.kv_cache import KvCache
from antiphon.engine.llm.embedded.prefix_cache import PrefixCache
from antiphon.engine.llm.embedded.runner import ModelRunner
from antiphon.engine.llm.embedded.runtime import Runtime
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.embedded.tool_call_writer import ToolCallWriter

CPU_PIECE = 24
"""Tokens prefilled in one job. More would keep urgent work of other stages waiting."""
_PREFIX_LIMIT = 0.7
"""The share of the context that instructions and tools may take."""
_TIMED_TOKENS = 7


class EmbeddedModel:
    """Opens chats, which share its weights and prefix caches. Those hold no caller's words."""

    supports_tools = True

    def __init__(
        self,
        runtime: Runtime,
        template: ChatTemplate,
        compute: Compute,
        piece: int = CPU_PIECE,
        adapted: bool = False,
    ) -> None:
        style = ToolStyle.TEMPLATE if template.supports_tools else ToolStyle.PLAIN
        self._style = ToolStyle.ADAPTED if adapted else style
        self._template = template
        self.temperature: float | None = None
        """The temperature for requests that set none."""
        self.whole_turns: int | None = None
        """The fewest of a call's latest turns that are never condensed. None stands for all."""
        self._runtime = runtime
        self._runner = ModelRunner(runtime, compute, piece)
        self._writer = ToolCallWriter(template, compute)
        self._prefix_cache = PrefixCache(self._runner, int(runtime.context * _PREFIX_LIMIT))
        self._scoring_prefix = KvCache(self._runner)

    @property
    def has_tool_format(self) -> bool:
        """Whether the model calls tools by itself, and not only when `tool_choice` demands it."""
        return self._style is ToolStyle.TEMPLATE

    async def warm_up(self, instructions: str) -> None:
        """Prefills the default instructions and the scoring prompt once, for all calls to copy."""
        await self.warm_up_scoring()
        prompt = self._new_prompts().for_open_turn(ChatRequest(instructions))
        await self._prefix_cache.default.prefill(prompt[: self._runtime.context], at_once)

    async def warm_up_scoring(self) -> None:
        await self._scoring_prefix.prefill(prompt_for(self._template, ""), at_once)

    async def seconds_per_token(self) -> float:
        cache = KvCache(self._runner, self._scoring_prefix)
        tokens = prompt_for(self._template, "")
        times = []
        for token in tokens[:_TIMED_TOKENS]:
            tokens = [*tokens, token]
            began = time.perf_counter()
            await cache.logits_after(tokens, at_once)
            times.append(time.perf_counter() - began)
        return median(times)

    def check_fits(self, request: ChatRequest) -> None:
        size = self._new_prompts().measure(window.prefix(request))
        limit = int(self._runtime.context * _PREFIX_LIMIT)
        if size > limit:
            raise InvalidInput(
                f"the instructions and tools take {size} tokens or more, and at most {limit} of "
                f"the model's {self._runtime.context} may go to them; shorten them or raise the "
                "server's llm_context setting"
            )

    def new_completeness(self) -> Completeness:
        return Completeness(self._template, KvCache(self._runner, self._scoring_prefix))

    def open(self) -> EmbeddedChat:
        prompts, scorer = self._new_prompts(), self.new_completeness()
        context = ContextWindow(prompts, self._runner, self._prefix_cache, self.whole_turns)
        return EmbeddedChat(self._runner, prompts, context, scorer, self._writer, self.temperature)

    def _new_prompts(self) -> Prompts:
        return Prompts(self._template, self._style, self._runtime.context)
