"""A trained model's scores as a pure function, for a caller's own `jit`, `grad` and mesh."""

from collections.abc import Iterable
from typing import Any

import jax

from lqac_jax import errors, expressions, mesh, parser, queries, runs
from lqac_jax.models import interface


def bind(run: runs.Run, questions: Iterable[str | expressions.Expression]) -> queries.Queries:
    """Queries of one shape as a pytree of integer arrays, each with a row for each query.

    Raises:
        InputError: if one cannot be read, or their shapes differ.
    """
    names = run.data.knowledge.whole.names
    parsed = (parser.parse(own) if isinstance(own, str) else own for own in questions)
    bound = [queries.bind(own, names) for own in parsed]
    if len(shapes := {own.shape for own in bound}) != 1:
        raise errors.InputError(f"A batch needs queries of one shape, not of {len(shapes)}.")
    return queries.concatenate(bound)


def scores(
    run: runs.Run, params: interface.Params, batch: queries.Queries, *, task: str = "instance"
) -> jax.Array:
    """(batch, candidates): the logarithms of the degrees to which each answers each query.

    It runs on the mesh of `jax.set_mesh`, or else on the run's. The batch is split over the mesh's
    first axis, and the candidates over the others. They are padded to a multiple of 256, with
    minus infinity.

    Args:
        run: Gives the model and the sizes.
        params: `run.params`, or what the caller has made of them.
        batch: From `bind`. The mesh's first axis must divide its length.
        task: "instance" or "concept".

    Raises:
        InputError: if the model looks facts up on the host, and so cannot be traced.
    """
    if task not in ("instance", "concept"):
        raise errors.InputError(f"task must be instance or concept, not {task!r}.")
    if not run.model.is_traceable:
        raise errors.InputError(
            f"{run.model.name} looks facts up on the host, so it cannot be traced; compute "
            "`run.scorer.instances(batch)` first and pass that in."
        )
    given: Any = jax.sharding.get_abstract_mesh()  # It serves wherever nothing is placed.
    if mesh.batch_size(len(batch), run.devices if given.empty else given) != len(batch):
        raise errors.InputError(f"The mesh's first axis does not divide {len(batch)} queries.")

    def compute(params: interface.Params, batch: queries.Queries) -> jax.Array:
        devices: Any = run.devices if given.empty else jax.sharding.get_abstract_mesh()
        scorer = run.model.scorer(params, run.data.knowledge.whole, devices)
        return getattr(scorer, f"{task}s")(batch)

    if given.explicit_axes:
        compute = jax.sharding.auto_axes(compute, out_sharding=mesh.spec(mesh.SETS, given))
    return compute(params, batch)
