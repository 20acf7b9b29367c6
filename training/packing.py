"""Packs token sequences into one tree, so that the start they share is computed once."""

from dataclasses import dataclass, field

import torch


@dataclass
class Tree:
    tokens: list[int] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    """For each node, the nodes from the root down to it: all that it may attend to."""
    children: dict[tuple[int, int], int] = field(default_factory=dict)
    """The node that a parent node and a token lead to."""

    def add(self, tokens: list[int]) -> list[int]:
        """The node of each of these tokens."""
        path: list[int] = []
        for token in tokens:
            edge = (path[-1] if path else -1, token)
            path = [*path, self.children.setdefault(edge, len(self.tokens))]
            if path[-1] == len(self.tokens):
                self.tokens.append(token)
                self.paths.append(path)
        return path

    def model_inputs(self) -> dict[str, torch.Tensor]:
        mask = torch.zeros(len(self.tokens), len(self.tokens), dtype=torch.bool)
        for node, path in enumerate(self.paths):
            mask[node, path] = True
        return {
            "input_ids": torch.tensor([self.tokens]),
            "position_ids": torch.tensor([[len(path) - 1 for path in self.paths]]),
            "attention_mask": mask[None, None],
        }
