"""Trains the reader's adapter, a LoRA with its answer heads, and writes it into the package.

python -m training.reader.train DATA    # with clones of the data sets in docs/contributing.md
"""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import click
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from transformers import AutoModel

from antiphon.engine.forms.reader.encoding import TOKEN_TYPES, Encoder
from antiphon.engine.forms.reader.weights import ADAPTER, BASE_FILES
from antiphon.engine.runtime import hub
from antiphon.engine.settings import READER
from training.reader import public
from training.reader.composed import Composer
from training.reader.examples import Example, restyled

RANK = 32
BATCH = 16
CORES = 2
"""Each takes a batch of its own, which is faster than sharing each product."""
WARM_UP_STEPS = 40
SHARES = {"clinc": 0.06, "snips": 0.05, "star": 0.07, "taskmaster": 0.01, "gorilla": 0.01}
"""Of the examples, how many come from each public set. The rest are composed."""
FOLDERS = {
    "clinc": "oos-eval",
    "snips": "nlu-benchmark",
    "star": "STAR",
    "taskmaster": "Taskmaster",
    "gorilla": "gorilla",
}
_SORTED_TOGETHER = 64 * BATCH


class LowRank(nn.Module):
    """A frozen linear layer, and a trained low-rank change to it."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(RANK, base.in_features) / base.in_features**0.5 / 2)
        self.up = nn.Parameter(torch.zeros(base.out_features, RANK))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.base(x) + (x @ self.down.T) @ self.up.T


class Learner(nn.Module):
    def __init__(self, checkpoint: Path) -> None:
        super().__init__()
        self.encoder = Encoder(checkpoint / "tokenizer.json")
        self.bert = AutoModel.from_pretrained(checkpoint, add_pooling_layer=False).eval()
        for name, parameter in self.bert.named_parameters():
            parameter.requires_grad_("LayerNorm" in name)
        for name, module in list(self.bert.named_modules()):
            if isinstance(module, nn.Linear):
                self.bert.set_submodule(name, LowRank(module))
        # The base knows two types of token: a question's, and a passage's.
        known = self.bert.embeddings.token_type_embeddings.weight
        types = known[[int(kind >= 4) for kind in range(TOKEN_TYPES)]].clone()
        self.bert.embeddings.token_type_embeddings = nn.Embedding.from_pretrained(types, False)
        self.answer = nn.Linear(self.bert.config.hidden_size, 3)
        self.span = nn.Linear(self.bert.config.hidden_size, 2)

    def losses(self, batch: list[Example]) -> tuple[torch.Tensor, torch.Tensor]:
        """Each example's loss, and whether it was answered rightly."""
        encoded = [self.encoder.encode(each.query) for each in batch]
        ids, types = (
            nn.utils.rnn.pad_sequence([torch.tensor(row[part]) for row in encoded], True)
            for part in (0, 1)
        )
        hidden = self.bert(ids, attention_mask=ids > 0, token_type_ids=types).last_hidden_state
        answers = self.answer(hidden[:, 0])
        wanted = torch.tensor([each.answer for each in batch])
        losses = list(functional.cross_entropy(answers, wanted, reduction="none"))
        right = answers.argmax(-1) == wanted
        for index, (each, row) in enumerate(zip(batch, encoded, strict=True)):
            start, end = each.span or (0, 0)
            inside = [at for at, (a, b) in enumerate(row.offsets) if a < end and b > start]
            if inside:
                scores = self.span(hidden[index, row.first : row.first + len(row.offsets)]).T
                ends = torch.tensor([inside[0], inside[-1]])
                losses[index] = losses[index] + functional.cross_entropy(scores, ends)
                right[index] &= bool((scores.argmax(-1) == ends).all())
        return torch.stack(losses), right

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: each for name, each in self.named_parameters() if each.requires_grad}


def draw_batches(data: Path, count: int, random: Random) -> list[list[Example]]:
    examples: list[Example] = []
    for name, share in SHARES.items():
        found = list(getattr(public, name)(data / FOLDERS[name], random))
        examples += random.sample(found, min(len(found), int(count * share)))
    composer = Composer(public.name_pools(data / FOLDERS["snips"]), random)
    while len(examples) < count:
        examples += composer.draw()
    examples = [restyled(each, random) for each in examples if each.query.text.strip()]
    random.shuffle(examples)
    # Examples of about the same length go together, so that little of a batch is padding.
    steps = []
    for start in range(0, len(examples), _SORTED_TOGETHER):
        run = examples[start : start + _SORTED_TOGETHER]
        run.sort(key=lambda each: len(" ".join(each.query).split()))
        steps += [run[at : at + BATCH * CORES] for at in range(0, len(run), BATCH * CORES)]
    return [step for step in random.sample(steps, len(steps)) if len(step) >= CORES]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--examples", default=80_000, show_default=True)
@click.option("--rate", default=1.5e-3, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--start", type=click.Path(exists=True), help="An adapter to go on from.")
@click.option("--output", type=click.Path(path_type=Path), default=ADAPTER)
def main(data: Path, examples: int, rate: float, seed: int, start: str, output: Path) -> None:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    learner = Learner(hub.fetch(READER, BASE_FILES))
    if start:
        learner.load_state_dict(load_file(start), strict=False)
    steps = draw_batches(data, examples, Random(seed))
    trained = list(learner.trained().values())
    optimizer = torch.optim.AdamW(trained, rate, betas=(0.9, 0.98), weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / len(steps))
    )
    scores = defaultdict(list)

    def gradients(batch: list[Example]) -> list[torch.Tensor]:
        losses, right = learner.losses(batch)
        for each, was_right in zip(batch, right.tolist(), strict=True):
            scores[each.query.question.split()[1]].append(was_right)
        return torch.autograd.grad(losses.mean(), trained, materialize_grads=True)

    began = time.monotonic()
    with ThreadPoolExecutor(CORES) as pool:
        for number, step in enumerate(steps, start=1):
            parts = pool.map(gradients, [step[core::CORES] for core in range(CORES)])
            for parameter, *its_parts in zip(trained, *parts, strict=True):
                parameter.grad = torch.stack(its_parts).mean(0)
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            schedule.step()
            if number % 100 == 0 or number == len(steps):
                save_file(
                    {name: p.detach().half() for name, p in learner.trained().items()}, output
                )
                shown = " ".join(f"{k} {sum(v) / len(v):.2f}" for k, v in sorted(scores.items()))
                click.echo(
                    f"step {number} of {len(steps)}, {time.monotonic() - began:.0f} s: {shown}"
                )
                scores.clear()


if __name__ == "__main__":
    main()
