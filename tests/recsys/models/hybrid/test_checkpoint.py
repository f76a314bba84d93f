"""An interrupted fit resumes from its own checkpoint, and ignores any other."""

import itertools

import numpy as np
import pytest

from recsys import Hybrid
from recsys.models.hybrid.sampling import checkpoint
from recsys.models.hybrid.sampling.sampler import GibbsSampler
from recsys.persistence.bundle import read_bundle, write_bundle

SWEEP_COUNT = 40


@pytest.fixture(scope="module")
def expected_estimates(demo):
    return Hybrid(samples=SWEEP_COUNT).fit(demo).estimate(demo.pairs)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint"


@pytest.fixture
def interrupt_fit(demo, path, monkeypatch, expected_estimates):
    """A function that interrupts a fit, and returns a counter of the sweeps that are started afterwards."""

    def interrupt(completed_sweeps):
        run_sweep, counter = GibbsSampler.run_sweep, itertools.count(-completed_sweeps - 1)

        def run_sweep_or_interrupt(sampler):
            if next(counter) == -1:
                raise KeyboardInterrupt
            run_sweep(sampler)

        monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)
        monkeypatch.setattr(GibbsSampler, "run_sweep", run_sweep_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            Hybrid(samples=SWEEP_COUNT, checkpoint=path).fit(demo)
        return counter

    return interrupt


@pytest.mark.parametrize("completed_sweeps", [3, 20, 21, 33])
def test_interrupted_fit_resumes_to_the_same_result(demo, path, interrupt_fit, expected_estimates, completed_sweeps):
    counter = interrupt_fit(completed_sweeps)
    model = Hybrid(samples=SWEEP_COUNT, checkpoint=path).fit(demo)
    np.testing.assert_array_equal(model.estimate(demo.pairs), expected_estimates)
    assert next(counter) == SWEEP_COUNT - completed_sweeps, "a sweep was repeated"
    assert not path.exists()


@pytest.mark.parametrize("changes", [{"version": None, "simd_width": None}, {"simd_width": 8}, {"fit": "other"}])
def test_incompatible_checkpoint_is_ignored(demo, path, interrupt_fit, expected_estimates, changes):
    counter = interrupt_fit(3)
    metadata, arrays = read_bundle(path)
    write_bundle(path, {key: value for key, value in (metadata | changes).items() if value is not None}, arrays)
    model = Hybrid(samples=SWEEP_COUNT, checkpoint=path).fit(demo)
    np.testing.assert_array_equal(model.estimate(demo.pairs), expected_estimates)
    assert next(counter) == SWEEP_COUNT


def test_checkpoint_keys_are_pinned_to_the_version(path, interrupt_fit):
    interrupt_fit(33)
    metadata, arrays = read_bundle(path)
    shared_templates = (
        "{}.factors {}.noise_precisions {}.prior_information {}.prior_precision {}.noise_prior {}.group_precisions "
        "{}:factors {}:noise_variance {}:posterior_variance {}_prior:weights {}_prior:prior_precision"
    )
    other_keys = (
        "train_rmse correction_weights users.cutpoints users.log_width_prior users.time_offsets users.time_variances "
        "users:cutpoints users:time_offsets users_prior:noise_prior users_prior:log_width_prior "
        "users_prior:time_variances"
    )
    shared_keys = {template.format(name) for template in shared_templates.split() for name in ("users", "items")}
    assert (metadata["version"], arrays.keys()) == (2, shared_keys | set(other_keys.split()))
