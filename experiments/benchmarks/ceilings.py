"""Measures what one device can do at best, and how near a piece of work comes to that."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax

from lqac_jax import sharded
from lqac_jobs import display

_CHAIN = 64  # Multiply-adds on each number between reading and writing it.


class Work(NamedTuple):
    """Amounts, or the rates per second at which a device does them.

    Attributes:
        matrix: Operations in matrix products, at the backend's precision.
        elementwise: Other operations. A multiply-add is one.
        memory: Bytes read and written.
    """

    matrix: float
    elementwise: float
    memory: float


def measure() -> Work:
    """The best rates of a large product, of a polynomial, and of adding 1 in place."""
    side = 2_048 if jax.default_backend() == "cpu" else 8_192
    size = 16 * side**2

    def polynomial(x: jax.Array) -> jax.Array:
        """In eight chains, so that no operation waits for the one before it."""
        chains = [x + start for start in range(8)]
        for _ in range(_CHAIN // 8 - 2):
            chains = [chain * x + 0.5 for chain in chains]
        return sum(chains, start=x)

    return Work(
        2 * side**3 / _seconds(lambda x: x @ x.T, (side, side)),
        _CHAIN * size / _seconds(polynomial, (size,)),
        8 * size / _seconds(lambda x: x + 1, (size,)),
    )


def _seconds(function: Callable[[jax.Array], jax.Array], shape: tuple[int, ...]) -> float:
    compiled, times = sharded.jit(function, donate_argnums=0), []
    for seed in range(6):
        numbers = jax.random.uniform(jax.random.key(seed), shape).block_until_ready()
        started = time.perf_counter()
        compiled(numbers).block_until_ready()
        times.append(time.perf_counter() - started)
    return min(times)


def show(names: Sequence[str], works: Sequence[Work], rates: Sequence[float]) -> None:
    """Prints the ceilings, and each rate beside the one that its tightest ceiling allows."""
    best = measure()
    print(
        f"{jax.devices()[0].device_kind}: matrix products {best.matrix / 1e9:,.0f} GFLOP/s, "
        f"elementwise {best.elementwise / 1e9:,.0f} G/s, memory {best.memory / 1e9:,.0f} GB/s"
    )
    rows = []
    for name, work, rate in zip(names, works, rates, strict=True):
        seconds = (amount / most for amount, most in zip(work, best, strict=True))
        least, limit = max(zip(seconds, Work._fields, strict=True))
        rows.append([name, limit, f"{1 / least:,.0f}", f"{rate * least:.0%}"])
    display.table("Against the ceilings", ["Work", "Bound by", "At most", "Reached"], rows, left=2)
