"""Trains the default chat model's adapter, a LoRA of rank 4, and writes it into the package.

python -m training.train                     # from nothing, on the main dialogues
python -m training.train --finish details    # then, gently, on those that mend its remaining faults
python -m training.train --finish honesty
python -m training.train --finish steps
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from random import Random

import click
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from transformers import AutoModelForCausalLM

from antiphon.engine.llm.embedded import adapter
from antiphon.engine.llm.embedded.completeness import prompt_for
from antiphon.engine.llm.embedded.framing import CALL_MARK, ToolStyle, call_text, framed
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.loader import CHECKPOINT_FILES
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings
from training.packing import Tree
from training.scripts import DIALOGUES, FINISHING_ROUNDS, Example, read_agents

RANK = 4
SCALE = 16.0
"""The model's weights are large, and with less than this the adapter hardly moves them."""
LEARNING_RATE = 1.2e-3
PASSES = 3
FINISHING_RATE = 3e-4
REHEARSED = 7
"""Main agents in each finishing pass, so that what they taught is kept."""
REHEARSED_FINISHING = 2
"""The same, from each earlier round of finishing."""
WARM_UP_STEPS = 5
FIRST_TOKEN_WEIGHT = 3.0
"""A reply's first token decides between speech and a call."""
BATCH = 2
"""Losses in one step. Each runs on a core of its own, which is faster than sharing each product."""
AGENTS_PER_ANCHOR = 10
ANCHOR_UTTERANCES = 16
ANCHOR_WEIGHT = 3.0

_adapter_on = ContextVar("adapter_on", default=True)
Loss = Callable[[], torch.Tensor]


class LowRank(nn.Module):
    """A frozen linear layer, and a trained low-rank change to it."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(RANK, base.in_features) / base.in_features**0.5 / 2)
        self.up = nn.Parameter(torch.zeros(base.out_features, RANK))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not _adapter_on.get():
            return self.base(x)
        return self.base(x) + (x @ self.down.T * SCALE) @ self.up.T


class Learner:
    """Owns the model, with a `LowRank` around each projection."""

    def __init__(self, checkpoint: Path) -> None:
        self.checkpoint = checkpoint
        self.template = ChatTemplate(checkpoint)
        self.model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
        self.model.requires_grad_(False)
        self.layers: dict[str, LowRank] = {}
        for name, module in list(self.model.named_modules()):
            if name.endswith("_proj"):
                self.layers[name] = LowRank(module)
                self.model.set_submodule(name, self.layers[name])

    def reply_loss(self, examples: list[Example]) -> torch.Tensor:
        tree = Tree()
        nodes: list[int] = []
        targets: list[int] = []
        weights: list[float] = []
        for example in examples:
            prompt = self.template.for_reply(framed(example.request, ToolStyle.ADAPTED))
            lines = [example.reply.text, *(CALL_MARK + call_text(c) for c in example.reply.calls)]
            reply = self.template.encode("\n".join(filter(None, lines)) + "<|im_end|>")
            nodes += tree.add(prompt + reply[:-1])[-len(reply) :]
            targets += reply
            weights += [FIRST_TOKEN_WEIGHT] + [1.0] * (len(reply) - 1)
        losses = functional.cross_entropy(
            self._logits(tree, nodes), torch.tensor(targets), reduction="none"
        )
        return losses @ torch.tensor(weights) / sum(weights)

    def anchor_loss(self, utterances: list[str]) -> torch.Tensor:
        """The same model judges whether a caller has finished, and that must not drift."""
        tree = Tree()
        setting = len(prompt_for(self.template, ""))
        paths = [tree.add(prompt_for(self.template, text)) for text in utterances]
        nodes = sorted({node for path in paths for node in path[setting:]})
        _adapter_on.set(False)
        with torch.no_grad():
            before = self._logits(tree, nodes).log_softmax(-1)
        _adapter_on.set(True)
        after = self._logits(tree, nodes).log_softmax(-1)
        drift = functional.kl_div(after, before, reduction="batchmean", log_target=True)
        return ANCHOR_WEIGHT * drift

    def load(self, path: Path) -> None:
        tensors = load_file(path)
        for name, layer in self.layers.items():
            layer.down.data = tensors[f"{name}.down"].float()
            layer.up.data = tensors[f"{name}.up"].float() / SCALE

    def save(self, path: Path) -> None:
        tensors = {}
        for name, layer in self.layers.items():
            tensors[f"{name}.down"] = layer.down.detach().half()
            tensors[f"{name}.up"] = (layer.up.detach() * SCALE).half()
        save_file(tensors, path, {"base": adapter.fingerprint(self.checkpoint)})

    def _logits(self, tree: Tree, nodes: list[int]) -> torch.Tensor:
        hidden = self.model.model(**tree.model_inputs(), use_cache=False).last_hidden_state
        return self.model.lm_head(hidden[0, nodes])


def one_pass(learner: Learner, random: Random, finish: str | None) -> list[list[Loss]]:
    """The batches of one pass through the dialogues."""
    agents = read_agents(random)
    if finish:
        agents = random.sample(agents, REHEARSED) + read_agents(random, DIALOGUES / finish)
        for earlier in FINISHING_ROUNDS[: FINISHING_ROUNDS.index(finish)]:
            agents += random.sample(read_agents(random, DIALOGUES / earlier), REHEARSED_FINISHING)
    last_messages = (m for agent in agents for e in agent for m in e.request.messages[-1:])
    utterances = [message.text for message in last_messages if message.role == "user"]
    # Agents of about the same length go together, so that no core waits long for another.
    agents.sort(key=lambda agent: len(agent) * random.uniform(0.8, 1.2))
    losses: list[Loss] = [partial(learner.reply_loss, agent) for agent in agents]
    for _ in range(len(agents) // AGENTS_PER_ANCHOR):
        anchor = partial(learner.anchor_loss, random.sample(utterances, ANCHOR_UTTERANCES))
        losses.insert(random.randrange(len(losses)), anchor)
    batches = [losses[start : start + BATCH] for start in range(0, len(losses), BATCH)]
    return random.sample(batches, len(batches))


@click.command(help=__doc__)
@click.option(
    "--finish", type=click.Choice(FINISHING_ROUNDS), help="Go on from the adapter that is there."
)
@click.option("--output", type=click.Path(path_type=Path), default=adapter.PATH)
def main(finish: str | None, output: Path) -> None:
    random = Random(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    learner = Learner(hub.fetch(EngineSettings().llm, CHECKPOINT_FILES))
    if finish:
        learner.load(output)
    batches = [batch for _ in range(PASSES) for batch in one_pass(learner, random, finish)]
    trained = [each for each in learner.model.parameters() if each.requires_grad]
    rate = FINISHING_RATE if finish else LEARNING_RATE
    optimizer = torch.optim.AdamW(trained, rate, betas=(0.9, 0.98), weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / len(batches))
    )

    def gradients(compute_loss: Loss) -> tuple[float, tuple[torch.Tensor, ...]]:
        loss = compute_loss()
        return loss.item(), torch.autograd.grad(loss, trained)

    began = time.monotonic()
    with ThreadPoolExecutor(BATCH) as pool:
        for number, batch in enumerate(batches, start=1):
            losses, parts = zip(*pool.map(gradients, batch), strict=True)
            for parameter, *its_parts in zip(trained, *parts, strict=True):
                parameter.grad = torch.stack(its_parts).mean(0)
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            schedule.step()
            learner.save(output)
            shown = " ".join(f"{loss:.2f}" for loss in losses)
            click.echo(
                f"step {number} of {len(batches)}: {shown}, {time.monotonic() - began:.0f} s"
            )


if __name__ == "__main__":
    main()
