import numpy as np
import pytest

from tests.builders import make_random_dataset


@pytest.mark.parametrize("seed", range(3))
def test_rows_are_ordered_by_user_and_value_with_nan_last(seed):
    data = make_random_dataset(seed)
    values = np.random.default_rng(seed).choice([-2.5, 0, 1.7e9, 1.7e9 + 0.001, np.nan], len(data))
    np.testing.assert_array_equal(data.argsort_by_user(values), np.lexsort((values, data.pairs.users)))
