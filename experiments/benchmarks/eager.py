"""The paper's model in plain eager PyTorch, written from its equations, as a yardstick.

It takes the same batches and does the same work as ours. Only the `benchmark` extra needs it.
"""

import collections
import functools
from collections.abc import Mapping

import numpy as np
import torch

from lqac_jax import knowledge, models
from lqac_jax.models import interface
from lqac_jax.models.lqac import objective


class Eager(torch.nn.Module):
    """Chains score concepts by dot product, and intersections by divergence, with product logic."""

    def __init__(self, config: models.Lqac, kb: knowledge.KnowledgeBase, device: str) -> None:
        super().__init__()
        dim = config.dim
        self.entities, self.relations, self.concepts = (
            torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(size, dim)))
            for size in (kb.num_entities, 2 * kb.num_relations, kb.num_concepts)
        )
        self.attention, self.inclusion = (
            torch.nn.Sequential(
                torch.nn.Linear(inputs, dim), torch.nn.ReLU(), torch.nn.Linear(dim, outputs)
            )
            for inputs, outputs in ((dim, dim), (2 * dim, 1))
        )
        self.to(device)
        self.tensor = functools.partial(torch.tensor, device=device)
        self.optimizer = torch.optim.Adam(self.parameters(), lr=config.learning_rate)

    def step(self, batch: interface.Batch) -> torch.Tensor:
        """One Adam step on equation 20. It does not wait for the device."""
        terms, totals = [], collections.Counter[str]()
        for group, weights in batch.weights.items():
            totals[group.task] += int(weights.sum())
        for group, weights in batch.weights.items():
            rows = {
                role: torch.nn.functional.embedding(self.tensor(ids), getattr(self, table))
                for table, groups in batch.rows.items()
                for role, ids in groups.get(group, {}).items()
            }
            scores = self._scores(group, rows)
            gaps = scores[:, 1:] - scores[:, :1]
            shares = self.tensor(weights / (len(totals) * max(totals[group.task], 1)))
            terms.append((shares * torch.nn.functional.softplus(gaps)).sum())
        loss = torch.stack(terms).sum()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    @torch.no_grad()
    def instance_scores(self, anchors: np.ndarray, relations: np.ndarray) -> torch.Tensor:
        """(batch, entities), for 1p queries."""
        points = self.entities[anchors[:, 0]] + self.relations[relations[:, 0]]
        return -torch.cdist(points, self.entities, p=1)

    @torch.no_grad()
    def concept_scores(self, anchors: np.ndarray, relations: np.ndarray) -> torch.Tensor:
        """(batch, concepts), for intersections. The concepts' sets are made once for the batch."""
        concepts = self._members(self.concepts)
        sets = self._members(self.entities[anchors] + self.relations[relations]).prod(dim=1)
        return torch.stack([-_divergence(query, concepts) for query in sets])

    def _members(self, generators: torch.Tensor) -> torch.Tensor:
        return torch.sigmoid(generators @ self.entities.detach().T)

    def _scores(self, group: objective.Group, rows: Mapping[str, torch.Tensor]) -> torch.Tensor:
        if group.task == "subsumption":
            return self.inclusion(torch.cat([rows["left"], rows["right"]], dim=-1))[..., 0]
        if group.task == "instantiation":
            return (rows["left"] * rows["right"]).sum(dim=-1)
        candidates = rows["candidates"]
        if group.shape.endswith("p"):
            point = rows["anchors"] + rows["relations"].sum(dim=1, keepdim=True)
            if group.task == "concept":
                return (point * candidates).sum(dim=-1)
        else:
            atoms = rows["anchors"] + rows["relations"]
            if group.task == "concept":
                fused = functools.reduce(torch.mul, self._members(atoms).split(1, dim=1))
                sets = (self._members(candidates[:, :1]), self._members(candidates[:1, 1:]))
                return -torch.cat([_divergence(fused, own) for own in sets], dim=1)
            point = (self.attention(atoms).softmax(dim=1) * atoms).sum(dim=1, keepdim=True)
        return -(point - candidates).abs().sum(dim=-1)


def _divergence(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    first, second = (torch.nn.functional.normalize(x, p=1, dim=-1) for x in (first, second))
    mean = (first + second) / 2
    return (first * (first / mean).log() + second * (second / mean).log()).sum(dim=-1) / 2
