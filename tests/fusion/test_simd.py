"""The vector multiply-add against its plain twin."""

import numpy as np
import pytest
from numba import njit

from roadvggt.fusion.kernels.simd import add_scaled
from roadvggt.fusion.records import COMPACT, EXACT

FIRST_SUM = 6
FIRST_TERM = 3


@njit
def add_attributes(sums, records, weights):
    for i in range(len(records)):
        add_scaled(sums, FIRST_SUM, records[i].attributes, FIRST_TERM, weights[i])


@pytest.mark.parametrize("dtype", [COMPACT, EXACT], ids=["bytes", "floats"])
def test_it_adds_what_a_plain_loop_adds_and_touches_nothing_else(dtype):
    rng = np.random.default_rng(0)
    records = np.zeros(5, dtype)
    records["attributes"] = rng.uniform(0, 256, records["attributes"].shape)
    weights = rng.normal(size=len(records))
    sums = rng.normal(size=24)

    expected = sums.copy()
    for record, weight in zip(records, weights, strict=True):
        for k, term in enumerate(record["attributes"][FIRST_TERM:]):
            expected[FIRST_SUM + k] += weight * float(term)

    add_attributes(sums, records, weights)
    np.testing.assert_allclose(sums, expected, rtol=0, atol=1e-11)
