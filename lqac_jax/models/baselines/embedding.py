"""The parameters of a query embedding model, and the fold that embeds a query with them.

Concepts take part as the paper's section 4.1 says: as entities, which one more relation links to
their members. A query's concept answers are the answers to one more hop along it.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax

from lqac_jax import errors, knowledge, mesh
from lqac_jax.models import interface
from lqac_jax.models.baselines import base

MAX_BRANCHES = 64


def type_relation(kb: knowledge.KnowledgeBase) -> int:
    """The directed relation from an entity to its concepts. The next one leads back."""
    return 2 * kb.num_relations


def init(model: base.Baseline, key: jax.Array, kb: knowledge.KnowledgeBase) -> interface.Params:
    """The tables, padded as `mesh.padded_size` says, and the networks."""
    keys = jax.random.split(key, 4)
    return {
        "entities": model.entity_rows(keys[0], mesh.padded_size(kb.num_entities)),
        "concepts": model.entity_rows(keys[1], mesh.padded_size(kb.num_concepts)),
        "relations": model.relation_rows(keys[2], mesh.padded_size(type_relation(kb) + 2)),
        **model.networks(keys[3]),
    }


def networks(params: interface.Params) -> base.Networks:
    return {name: value for name, value in params.items() if name not in mesh.TABLES}


@dataclasses.dataclass(frozen=True)
class Branches:
    """Embeds a query as a list of vectors, whose union it is.

    Attributes:
        model: Says which operators there are.
        apply: Takes the name of one of the model's operators, and its operands.
        rows: Takes a table's name and a slot. Relation slot -1 leads from concepts to members.
    """

    model: base.Baseline
    apply: Callable[..., Any]
    rows: Callable[[str, int], Any]

    def anchors(self, slots: slice) -> list[Any]:
        if slots.start == slots.stop:
            raise self._refusal("Thing, Nothing or {}")
        each = range(slots.start, slots.stop)
        return self.union([[self.apply("anchor", self.rows("entities", slot))] for slot in each])

    def concept(self, slot: int) -> list[Any]:
        return self.hop(-1, [self.apply("anchor", self.rows("concepts", slot))])

    def hop(self, slot: int, source: list[Any]) -> list[Any]:
        relation = self.rows("relations", slot)
        return [self.apply("hop", branch, relation) for branch in source]

    def intersection(self, operands: Sequence[list[Any]]) -> list[Any]:
        if math.prod(map(len, operands)) > max(MAX_BRANCHES, *map(len, operands)):
            raise self._refusal(f"an `and` of unions that has over {MAX_BRANCHES} branches")
        return [self._joined("intersection", choice) for choice in itertools.product(*operands)]

    def union(self, operands: Sequence[list[Any]]) -> list[Any]:
        branches = list(itertools.chain(*operands))
        return [self._joined("union", branches)] if self.model.has_union else branches

    def complement(self, operand: list[Any]) -> list[Any]:
        if not self.model.has_complement:
            raise self._refusal("`not` or `only`")
        return [self._joined("intersection", [self.apply("complement", own) for own in operand])]

    def _joined(self, operator: str, operands: Sequence[Any]) -> Any:
        return self.apply(operator, *operands) if len(operands) > 1 else operands[0]

    def _refusal(self, what: str) -> errors.Unanswerable:
        return errors.Unanswerable(
            f"The model {self.model.name} cannot answer a query with {what}; the default model can."
        )
