"""Fuzzy sets over the entities and their operators (Tang et al., equations 6 and 8 to 11)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def memberships(
    generators: Float[ArrayLike, "*sets dim"], entities: Float[ArrayLike, "entities dim"]
) -> Float[Array, "*sets entities"]:
    """The fuzzy set that each generator stands for: `sigmoid(generator . entity)`.

    A generator is a concept's embedding (equation 6) or an atomic query's (equation 8).

    >>> memberships(jnp.zeros(2), jnp.eye(2)).tolist()
    [0.5, 0.5]
    """
    return jax.nn.sigmoid(jnp.inner(generators, entities))


def negation(x: ArrayLike) -> Array:
    """The complement, `1 - x` (equation 11).

    >>> negation(0.25).item()
    0.75
    """
    return jnp.subtract(1, x)


class Logic(NamedTuple):
    """An elementwise `and` and `or` on degrees in [0, 1], dual under `negation`.

    It is hashable, so it can be a static argument of `jax.jit`.

    >>> PRODUCT.t_norm(0.5, 0.5).item(), PRODUCT.t_conorm(0.5, 0.5).item()
    (0.25, 0.75)
    """

    t_norm: Callable[[ArrayLike, ArrayLike], Array]
    t_conorm: Callable[[ArrayLike, ArrayLike], Array]


def _probabilistic_sum(x: ArrayLike, y: ArrayLike) -> Array:
    # Not 1 - (1 - x)(1 - y), which rounds degrees below 1e-7 to 0.
    return jnp.add(x, y * negation(x))


def _bounded_difference(x: ArrayLike, y: ArrayLike) -> Array:
    return jnp.maximum(x - negation(y), 0)


def _bounded_sum(x: ArrayLike, y: ArrayLike) -> Array:
    return jnp.minimum(jnp.add(x, y), 1)


PRODUCT = Logic(jnp.multiply, _probabilistic_sum)
GODEL = Logic(jnp.minimum, jnp.maximum)
LUKASIEWICZ = Logic(_bounded_difference, _bounded_sum)
LOGICS = {"product": PRODUCT, "godel": GODEL, "lukasiewicz": LUKASIEWICZ}
