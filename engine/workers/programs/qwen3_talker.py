"""Qwen3-TTS's talker, which makes a frame of codes for each of several clauses in one pass.

The talker proper picks a frame's first code. A small second decoder, the code predictor, then
picks the others one by one. The sum of their embeddings is the talker's next input. All of that
is one step of the runner, and so one graph on a GPU.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from antiphon.engine.slots.cache import Past
from antiphon.engine.slots.runner import Row, Runner
from antiphon.engine.slots.stack import Stack

from .host import Refused, Step, Steps
from .qwen3_package import Line, prompt_for

CONTEXT = 2048
"""Positions for a clause's prompt and frames together. That many frames last 164 s."""
_LEAST_ROOM = 512
"""The positions that a prompt must leave for frames."""
_LEAST_FRAMES = 2
_CONTROL_CODES = 1024
"""So many at the end of the talker's vocabulary are not sounds."""


class Sampling(NamedTuple):
    do_sample: bool
    temperature: float
    top_k: int
    top_p: float

    def draw(self, logits: Tensor, noise: Tensor) -> Tensor:
        """A code for each row. `noise` is exponential, and as large as `logits`.

        The largest of the probabilities divided by such noise is a fair draw. The noise is made
        outside the graph, so that each clause can have a seed of its own.
        """
        if not self.do_sample:
            return logits.argmax(-1)
        size = logits.shape[-1]
        best, codes = (logits.float() / self.temperature).topk(min(self.top_k or size, size))
        chances = best.softmax(-1)
        if self.top_p < 1:
            chances = chances * (chances.cumsum(-1) - chances < self.top_p)
        winners = (chances / noise.gather(-1, codes)).argmax(-1, keepdim=True)
        return codes.gather(-1, winners)[:, 0]


class Talker:
    """Speaks with one checkpoint. `model` is the package's `Qwen3TTSModel`."""

    def __init__(self, model: Any, most_slots: int | None = None) -> None:
        self.model = model
        self._talker = talker = model.model.talker
        self._predictor = Stack(talker.code_predictor.model)
        self._device = self._predictor.device
        settings = model._merge_generate_kwargs()
        self._penalty = float(settings["repetition_penalty"])
        self._first_sampling = Sampling(*(settings[name] for name in Sampling._fields))
        names = ("dosample", *Sampling._fields[1:])
        self._other_sampling = Sampling(*(settings[f"subtalker_{name}"] for name in names))

        config = talker.config
        self._groups: int = config.num_code_groups
        self._end: int = config.codec_eos_token_id
        other_codes = [config.code_predictor_config.vocab_size] * (self._groups - 1)
        self._vocabularies: list[int] = [config.vocab_size, *other_codes]
        codes = torch.arange(config.vocab_size, device=self._device)
        self._is_end = codes == self._end
        self._is_control = (codes >= config.vocab_size - _CONTROL_CODES) & ~self._is_end
        self._blank = (
            torch.ones(sum(self._vocabularies), device=self._device),
            torch.zeros(config.vocab_size, dtype=torch.bool),
            torch.tensor(False),
        )
        self.runner = Runner(
            Stack(talker.model), CONTEXT, self._frame, None, self._blank, most_slots
        )

    def talk(self, line: Line, seed: int | None, on_frame: Callable[[list[int]], None]) -> Steps:
        inputs, trailing = prompt_for(self.model, line)
        if len(inputs) > CONTEXT - _LEAST_ROOM:
            raise Refused(
                f"the instructions, the voice to clone and the clause take {len(inputs)} tokens, "
                f"and Qwen3-TTS has room for {CONTEXT - _LEAST_ROOM}; shorten them"
            )
        generator = torch.Generator(self._device)
        generator.manual_seed(generator.seed() if seed is None else seed % 2**63)
        past, start, piece = Past(), 0, self.runner.piece
        # As in the package, the limit counts one step for the end.
        most_frames = min(line.most_frames - 1, CONTEXT - len(inputs))
        while len(inputs) > piece:
            yield Step(self.runner.run, Row(past, start, inputs[:piece], self._blank))
            start, inputs = start + piece, inputs[piece:]
        used = torch.zeros(self._vocabularies[0], dtype=torch.bool)
        for count in range(most_frames):
            noise = torch.empty_like(self._blank[0]).exponential_(generator=generator)
            extras = noise, used, torch.tensor(count >= _LEAST_FRAMES)
            codes, embedding = yield Step(self.runner.run, Row(past, start, inputs, extras))
            frame = codes.tolist()
            if frame[0] == self._end:
                return
            on_frame(frame)
            used[frame[0]] = True
            start += len(inputs)
            inputs = (embedding + trailing[min(count, len(trailing) - 1)])[None]

    def _frame(
        self, hidden: Tensor, noise: Tensor, used: Tensor, may_end: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The runner's head: each row's codes, and the sum of their embeddings."""
        noises = noise.split(self._vocabularies, dim=1)
        logits = self._talker.codec_head(hidden).float()
        penalised = torch.where(logits < 0, logits * self._penalty, logits / self._penalty)
        banned = self._is_control | (self._is_end & ~may_end[:, None])
        logits = torch.where(used, penalised, logits).masked_fill(banned, -torch.inf)
        codes = [self._first_sampling.draw(logits, noises[0])]
        embeddings = [self._talker.get_input_embeddings()(codes[0])]

        # The predictor starts afresh in each frame, from the talker's state and the first code.
        predictor, rows = self._talker.code_predictor, len(hidden)
        cache = hidden.new_zeros(self._predictor.cache_shape(rows, self._groups))
        slots = torch.arange(rows, device=self._device)
        positions = torch.arange(self._groups, device=self._device).expand(rows, -1)
        inputs, start = torch.stack([hidden, embeddings[0]], dim=1), 0
        for group, table in enumerate(predictor.get_input_embeddings()):
            inputs = predictor.small_to_mtp_projection(inputs)
            end = start + inputs.shape[1]
            state = self._predictor(inputs, cache, slots, positions[:, start:end], self._groups)
            logits = predictor.lm_head[group](state[:, -1])
            codes.append(self._other_sampling.draw(logits, noises[group + 1]))
            embeddings.append(table(codes[-1]))
            inputs, start = embeddings[-1][:, None], end
        return torch.stack(codes, dim=1), torch.stack(embeddings).sum(0)
