"""What follows from a knowledge base and its axioms."""

import functools
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
from scipy import sparse

from lqac_jax import axioms, errors, expressions, knowledge, vocabulary
from lqac_jax.reasoning import individuals, proofs, rules, saturation, tables, unnamed


class Inconsistent(errors.InputError):
    """The knowledge base contradicts itself.

    Attributes:
        entity: The id of an entity that cannot exist, or None if nothing at all can.
        clash: The axioms and listed facts that show it.
    """

    def __init__(self, message: str, entity: str | None, clash: Sequence[axioms.Axiom]) -> None:
        super().__init__(message)
        self.entity, self.clash = entity, clash


class Reasoner:
    """Reasons over `kb` and further axioms. All names are ids; work is done when first needed.

    Args:
        kb: Facts, types, a hierarchy and axioms. By default there are none.
        ontology: More axioms, each of which `axioms.is_supported`. They may bring new names.
        watched: Expressions without `not` or `only` that closures are to recognise.

    >>> from lqac_jax import parse
    >>> definition = axioms.Equivalent((parse("Parent"), parse("Person and child some Person")))
    >>> reasoner = Reasoner(ontology=[definition, axioms.Range("child", parse("Person"))])
    >>> sorted(map(str, reasoner.closure([parse("Person"), parse("child some Tall")])))
    ['Parent', 'Person']
    """

    def __init__(
        self,
        kb: knowledge.KnowledgeBase | None = None,
        *,
        ontology: Iterable[axioms.Axiom] = (),
        watched: Iterable[expressions.Expression] = (),
    ) -> None:
        self.kb = kb or _empty()
        self.watched, self._added = tuple(watched), tuple(ontology)
        self._parts: dict[expressions.Expression, rules.Root] = {}

    def closure(
        self, premises: Iterable[expressions.Expression]
    ) -> frozenset[expressions.Expression]:
        """The named classes and watched expressions that the conjunction of `premises` implies.

        If it is unsatisfiable, `axioms.NOTHING` is among them and the others mean nothing.
        """
        found, known = self._close(premises), self._expressions
        return frozenset().union(*map(known.__getitem__, found))

    def closures(self, premises: np.ndarray) -> np.ndarray:
        """`closure` for the Boolean rows (sets, watched), as (sets, watched + 1).

        The last column is Nothing. A row that has it has all the others.
        """
        found = [
            self._close(map(self.watched.__getitem__, np.flatnonzero(row).tolist()))
            for row in premises
        ]
        closed = saturation.matrix(found, [*self.rules.watched, self.rules.bottom]).toarray()
        return closed | closed[:, -1:]

    def entails(self, sub: expressions.Expression, sup: expressions.Expression) -> bool:
        """Whether all of `sub` is in `sup`. Slow unless `sup` is a name or is watched."""
        own, node = self._watching(sup)
        return not own._close([sub]).isdisjoint([node, own.rules.bottom])

    def why(
        self, sub: expressions.Expression, sup: expressions.Expression
    ) -> list[axioms.Axiom] | None:
        """The axioms and listed facts of one proof that `sub` is in `sup`; None if it is not."""
        own, node = self._watching(sup)
        context = own._stable(lambda: own.contexts.context(own.rules.parts(sub)))
        for goal in (node, own.rules.bottom):
            if goal in context.members:
                return proofs.prove(own._prover.in_context, context, goal)
        return None

    def members(self) -> sparse.csr_array:
        """(watched, entities): the certain instances of each watched expression."""
        return self.individuals.holders(self.rules.watched).T.tocsr()

    def instances(self, expression: expressions.Expression) -> np.ndarray:
        """The numbers of the certain instances. Slow unless the expression is watched."""
        own, node = self._watching(expression, even_names=True)
        return own.individuals.holders([node]).nonzero()[0]

    def clashes(self) -> np.ndarray:
        """The numbers of the entities that are in Nothing."""
        return self.individuals.holders([self.rules.bottom]).nonzero()[0]

    def unsatisfiable(self) -> np.ndarray:
        """The numbers of the concepts that can have no member."""
        return self.subsumers([self.rules.bottom]).nonzero()[0]

    def check(self) -> None:
        """Raises `Inconsistent` if the knowledge base contradicts itself."""
        entity, clash = None, self.why(axioms.THING, axioms.NOTHING)
        subject = "nothing can exist"
        if clash is None:
            if not len(clashes := self.clashes()):
                return
            first, names = int(clashes[0]), self.kb.names.entities
            entity, clash = names.ids[first], self.unnamed.why_type(first, self.rules.bottom)
            same = (own for own in self.kb.ontology if isinstance(own, axioms.Same))
            clash += [own for own in same if entity in own.names]
            others = f" (one of {len(clashes):,} such individuals)" if len(clashes) > 1 else ""
            subject = f"{expressions.quote(entity)}{others} cannot exist"
        raise Inconsistent(
            f"The knowledge base is inconsistent: {subject}. Correct or remove one of: "
            f"{axioms.on_one_line(clash, self.kb.names)}.",
            entity,
            clash,
        )

    def table(self, name: str) -> np.ndarray:
        """The distinct rows of one of the tables that `knowledge.ENTAILED` lists."""
        return tables.TABLES[name](self).astype(np.int32, copy=False)

    def on(self, kb: knowledge.KnowledgeBase) -> Reasoner:
        """A reasoner for other facts and types under the same names, hierarchy and axioms.

        The two may share work, so neither may be asked about an expression that names an entity.
        """
        other = Reasoner(kb, ontology=self._added, watched=self.watched)
        if not self.rules.entities:  # Then no context depends on the facts.
            other.contexts = self.contexts
        return other

    # The rest is for the package itself: it speaks of nodes (`rules`), not of expressions.

    @functools.cached_property
    def contexts(self) -> saturation.Saturation:
        ontology = (*self.kb.ontology, *self._added)
        return saturation.Saturation(rules.Rules(self.kb, ontology, self.watched))

    @property
    def rules(self) -> rules.Rules:
        return self.contexts.rules

    @functools.cached_property
    def individuals(self) -> individuals.Individuals:
        return individuals.Individuals(self.contexts, self.kb)

    @functools.cached_property
    def unnamed(self) -> unnamed.Unnamed:
        return unnamed.Unnamed(self._prover)

    def close(self, nodes: Collection[int]) -> set[int]:
        """The nodes that follow from these."""
        return self._stable(lambda: self.contexts.close(nodes))

    def subsumers(self, nodes: Sequence[int]) -> sparse.csr_array:
        """(concepts, nodes): which each concept implies, apart from the subclass rows above it."""
        sets, chosen = self._classification
        return saturation.matrix(sets, nodes)[chosen]

    @functools.cached_property
    def _classification(self) -> tuple[list[Collection[int]], np.ndarray]:
        """Closures, and which each concept has. Those with the same active ancestors share one."""
        is_active = np.zeros(self.kb.num_concepts, bool)
        is_active[[node for node in self.rules.active if node < len(is_active)]] = True
        active = np.flatnonzero(is_active)
        above = self.kb.hierarchy.stated.ancestors[:, active]
        starts, nodes = above.indptr.tolist(), active[above.indices]
        roots: dict[tuple[int, ...], int] = {}
        chosen = [
            roots.setdefault(
                (concept,) if own else tuple(nodes[starts[concept] : starts[concept + 1]].tolist()),
                len(roots),
            )
            for concept, own in enumerate(is_active.tolist())
        ]

        def close(root: tuple[int, ...]) -> Collection[int]:
            return self.contexts.of(*root).members if len(root) == 1 else self.contexts.close(root)

        return self._stable(lambda: list(map(close, roots))), np.array(chosen, int)

    @functools.cached_property
    def _prover(self) -> proofs.Prover:
        return proofs.Prover(self.individuals)

    @functools.cached_property
    def _expressions(self) -> _Expressions:
        return _Expressions(self.rules, self.watched)

    @functools.cached_property
    def _watched_nodes(self) -> dict[expressions.Expression, int]:
        return dict(zip(self.watched, self.rules.watched, strict=True))

    def _close(self, premises: Iterable[expressions.Expression]) -> set[int]:
        nodes: list[int] = []
        for premise in premises:
            if (parts := self._parts.get(premise)) is None:
                parts = self._parts[premise] = self.rules.parts(premise)
            nodes += parts
        return self.close(nodes)

    def _stable[T](self, compute: Callable[[], T]) -> T:
        """Repeats a computation if it opened a context about an entity that had more to tell."""
        result = compute()
        if self.contexts.about:
            is_first = "individuals" not in vars(self)
            while self.individuals.settle() or is_first:
                result, is_first = compute(), False
        return result

    def _watching(
        self, expression: expressions.Expression, even_names: bool = False
    ) -> tuple[Reasoner, int]:
        """A reasoner that recognises `expression`, and the node that it does so by."""
        if expression in self._watched_nodes:
            return self, self._watched_nodes[expression]
        if isinstance(expression, expressions.Concept) and not even_names:
            return self, self.rules.concept(expression.name)
        other = Reasoner(self.kb, ontology=self._added, watched=[expression])
        return other, other.rules.watched[0]


class _Expressions(dict[int, frozenset[expressions.Expression]]):
    """The expressions that each node stands for. Sets keep their hashes, which are slow to make."""

    def __init__(self, own: rules.Rules, watched: Sequence[expressions.Expression]) -> None:
        self._rules = own
        for node, expression in zip(own.watched, watched, strict=True):
            self[node] |= {expression}

    def __missing__(self, node: int) -> frozenset[expressions.Expression]:
        is_named = node in self._rules.concepts and node != self._rules.top
        self[node] = frozenset(
            [expressions.Concept(self._rules.concepts[node])] if is_named else []
        )
        return self[node]


def _empty() -> knowledge.KnowledgeBase:
    spaces = (vocabulary.Names(kind, [], []) for kind in ("entity", "relation", "concept"))
    facts, pairs = np.empty((0, 3), np.int32), np.empty((0, 2), np.int32)
    hierarchy = knowledge.Hierarchy(pairs, 0)
    return knowledge.KnowledgeBase(vocabulary.Vocabulary(*spaces), facts, pairs, hierarchy)
