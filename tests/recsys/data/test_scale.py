import numpy as np
import pytest

from recsys import UserError
from recsys.data.scale import Scale


@pytest.mark.parametrize(
    ("levels", "relevant", "selected"),
    [
        ([1, 2, 3, 4, 5], 4, 3.5),
        ([0, 1], 1, 0.5),
        ([0, 1, 2], 2, 1.5),
        (np.arange(0.5, 5.1, 0.5), 4, 3.75),
        (range(1, 11), 8, 7.5),
        (range(-10, 11), 5, 4.5),
        ([0, 0.0173, 0.5, 1], 0.75, 0.75),
        ([3], 3, 3),
    ],
)
def test_thresholds_follow_the_scale(levels, relevant, selected):
    scale = Scale.from_ratings(np.array(levels, dtype=float))
    assert (scale.relevant, scale.selected) == (relevant, selected)


def test_explicit_threshold_must_be_on_the_scale():
    scale = Scale.from_ratings(np.arange(1.0, 6))
    assert scale.with_relevant(3).selected == 2.5
    with pytest.raises(UserError, match="1 to 5"):
        scale.with_relevant(7)


@pytest.mark.parametrize(
    ("levels", "relevant_count"),
    [(np.arange(7) / 6, 2), (np.linspace(1, 5, 7), 2), (np.arange(4) * 2 / 3, 1), (np.cumsum([0] + [0.1] * 10), 3)],
)
def test_threshold_tolerates_rounded_steps(levels, relevant_count):
    scale = Scale.from_ratings(levels)
    assert (levels >= scale.relevant).sum() == (levels >= scale.selected).sum() == relevant_count
