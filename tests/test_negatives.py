import numpy as np
from scipy import sparse

from lqac_jax import negatives

SETS = np.array([[1, 1, 0, 1, 0, 0, 1], [0] * 7, [1] * 7, [0, 1, 1, 1, 1, 1, 1], [0] * 7], bool)


def test_outsiders_are_uniform_over_the_non_members():
    rng = np.random.default_rng(0)
    drawn, is_real = negatives.outsiders(
        sparse.csr_array(SETS), np.arange(5), rng.random((5, 6_000))
    )
    assert is_real.all(axis=1).tolist() == [True, True, False, True, True]
    for row in (0, 1, 3, 4):
        shares = np.bincount(drawn[row], minlength=7) / 6_000
        np.testing.assert_allclose(shares, ~SETS[row] / (~SETS[row]).sum(), rtol=0.12)
