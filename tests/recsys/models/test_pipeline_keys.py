"""The keys of GHRS's and FCNHSMRA's step results and learned arrays are part of the stored formats."""

import numpy as np
import pytest

from recsys import FCNHSMRA, GHRS
from recsys.models.pipeline import InMemoryContext, list_steps

ENCODER_KEYS = "weight0 bias0 weight1 bias1"
STEP_KEYS = {
    "CountAgreements": ("", "starts others counts pairs_from"),
    "BuildGraph": ("alpha", "starts neighbors"),
    "ExtractFeatures": ("sampled alpha edges", "values"),
    "TrainAutoencoder": ("curves", f"{ENCODER_KEYS} code"),
    "ScanClusters": ("", "distortion silhouette"),
    "ClusterUsers": ("", "centers"),
    "FindSimilarItems": ("", "similar"),
    "FindPartition": ("", "labels centers basis unit_rows fuzzifier coefficient"),
    "FindNeighbors": ("", "starts others weights"),
}
LEARNED_KEYS = {
    GHRS: "graph_features graph_alpha graph_edge_count graph_item_count centers similar "
    f"counts sums item_levels user_offsets {ENCODER_KEYS}",
    FCNHSMRA: "labels centers basis unit_rows fuzzifier coefficient starts others weights",
}


@pytest.mark.parametrize("model", [GHRS(epochs=2), FCNHSMRA()], ids=["ghrs", "fcnhsmra"])
def test_stored_keys_are_pinned_and_round_trip(demo, model):
    context = InMemoryContext(demo, model.settings, 0)
    for step_class in list_steps(model.final_steps):
        step = step_class(model.settings)
        metadata, arrays, _ = step.serialize(context.get_result(step_class), context)
        assert [set(metadata), set(arrays)] == [set(keys.split()) for keys in STEP_KEYS[step.name]]
        restored = step.serialize(step.deserialize(metadata, dict(arrays)), context)
        np.testing.assert_equal((restored.metadata, restored.arrays), (metadata, arrays))
    model.data = demo
    model.assemble(demo, context)
    assert set(model.learned_arrays()) == set(LEARNED_KEYS[type(model)].split())
