"""Experts that need no person: an ontology, a data set, a trained model."""

import functools
import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from lqac_jax import axioms, errors, expressions, iris, knowledge, queries, traversal
from lqac_jax.learning import base_set, horn, questions, settings
lazy from lqac_jax import mesh, runs

_LEAST_DEGREE = 0.01  # Smaller ones count as 0, which keeps a model's fuzzy sets sparse.


def from_ontology(ontology: Sequence[axioms.Axiom], members: base_set.Members) -> questions.Expert:
    """Says yes to what `ontology` entails."""
    close = base_set.closure(ontology, members)
    positions = {own: position for position, own in enumerate(members)}

    @functools.lru_cache(4_096)
    def consequences(premise: tuple[expressions.Expression, ...]) -> int:
        return close(horn.from_positions(map(positions.__getitem__, premise)))

    def ask(question: questions.Question) -> bool:
        position = positions.get(question.conclusion, len(members))
        return bool(consequences(question.premise) >> position & 1)

    texts = sorted(str(axiom).encode() for axiom in ontology)
    return questions.Expert(ask, name=_name("reasoner", texts))


def from_data(
    kb: knowledge.KnowledgeBase,
    members: base_set.Members,
    evidence: settings.Evidence = settings.Evidence(),
) -> questions.Expert:
    """Says yes when enough of the premise's instances in `kb` have the conclusion.

    With a confidence of 1 it is consistent, since one counterexample is then a no.
    """
    if not kb.num_entities:
        raise errors.InputError("The data oracle needs individuals, and there are none.")
    instances = base_set.certain_instances(kb, (), _in_names_of(kb, members)).astype(np.float32)
    return _inclusion(
        "data", instances, members, evidence.min_support, evidence.min_confidence or 1
    )


def from_model(
    run: runs.Run, members: base_set.Members, evidence: settings.Evidence = settings.Evidence()
) -> questions.Expert:
    """Says yes when the premise's fuzzy set lies far enough within the conclusion's."""
    kb = run.data.knowledge.whole
    rows = [_fuzzy_set(run, queries.bind(own, kb.names)) for own in _in_names_of(kb, members)]
    degrees = sparse.vstack(rows, format="csr")
    return _inclusion(
        "model", degrees, members, evidence.min_support, evidence.min_confidence or 0.9
    )


def _fuzzy_set(run: runs.Run, query: queries.Queries) -> sparse.csr_array:
    """Known members have degree 1. Where scores are no probabilities, another entity's degree is
    the share of the known members that it outscores."""
    is_known = traversal.answers(run.data.knowledge.whole, query).toarray()[0]
    (scores,) = mesh.unpadded(run.scorer.instances(query), 1, len(is_known))
    if run.model.is_calibrated:
        degrees = np.exp(scores)
    else:
        degrees = np.searchsorted(np.sort(scores[is_known]), scores) / max(is_known.sum(), 1)
    degrees = np.where(is_known, 1, degrees * (degrees >= _LEAST_DEGREE))
    return sparse.csr_array(degrees[None].astype(np.float32))


def _inclusion(
    kind: str, degrees: sparse.csr_array, members: base_set.Members, support: int, confidence: float
) -> questions.Expert:
    """Compares `sum(min(premise, conclusion))` with `sum(premise)`, over (members, entities)."""
    degrees, is_exact = degrees.sorted_indices(), kind == "data" and confidence == 1
    spans = dict(
        zip(members, map(slice, degrees.indptr[:-1], degrees.indptr[1:], strict=True), strict=True)
    )

    @functools.lru_cache(16)
    def intersection(premise: tuple[expressions.Expression, ...]) -> tuple[np.ndarray, float]:
        common = np.ones(degrees.shape[1])
        for span in map(spans.__getitem__, premise):
            own = np.zeros(len(common))
            own[degrees.indices[span]] = degrees.data[span]
            common = np.minimum(common, own)
        return common, float(common.sum())

    def ask(question: questions.Question) -> bool | None:
        (common, size), span = (
            intersection(question.premise),
            spans.get(question.conclusion, slice(0)),
        )
        inside = float(np.minimum(common[degrees.indices[span]], degrees.data[span]).sum())
        is_included = not size or round(inside / size, 12) >= confidence
        return is_included if size >= support or (is_exact and not is_included) else None

    description = repr((support, confidence, list(map(str, members)))).encode()
    arrays = (degrees.indptr, degrees.indices, degrees.data.round(2))
    name = _name(kind, [description, *map(np.ndarray.tobytes, arrays)])
    return questions.Expert(ask, name=name, is_consistent=is_exact)


def _in_names_of(kb: knowledge.KnowledgeBase, members: base_set.Members) -> base_set.Members:
    """Respells ids as `kb` spells the same IRIs."""
    ids = {space.kind: {iris.plain(name): name for name in space.ids} for space in kb.names}
    return [
        axioms.renamed(own, lambda kind, name: ids[kind].get(iris.plain(name), name))
        for own in members
    ]


def _name(kind: str, contents: Iterable[bytes]) -> str:
    """Changes with the contents, so that saved answers never outlive their source."""
    return f"{kind}:{hashlib.sha256(bytes(1).join(contents)).hexdigest()[:12]}"
