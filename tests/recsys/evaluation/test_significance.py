import numpy as np
import pytest
from scipy import stats

from recsys.evaluation.significance import apply_holm_correction, compute_paired_differences


def test_bootstrap_agrees_with_a_paired_t_test():
    rng = np.random.default_rng(0)
    best = rng.gamma(2, size=500)
    other = best + rng.normal(0.05, 0.5, 500)
    first, difference = compute_paired_differences(np.array([best, other]), np.ones(500), root=False, seed=0)
    expected = stats.ttest_rel(other, best)
    assert first is None
    assert (difference.low, difference.high) == pytest.approx(expected.confidence_interval(), abs=0.004)
    assert difference.p_value == pytest.approx(expected.pvalue, abs=0.02)


def test_equal_models_do_not_differ():
    totals = np.tile(np.arange(1.0, 40), (2, 1))
    assert compute_paired_differences(totals, np.ones(39), root=True, seed=0)[1] == (0, 0, 0, 1)


def test_holm_worked_example():
    np.testing.assert_allclose(apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])
