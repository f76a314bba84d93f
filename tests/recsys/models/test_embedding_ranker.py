import subprocess
import sys
from importlib.util import find_spec

import pandas as pd
import pytest

from recsys import make_model
from recsys.data.demo import synthetic_events

EVENTS = synthetic_events(30, 20, 100, seed=1)
NAMES = ["sasrec", *(["ials", "bpr"] if find_spec("lenskit") else [])]


@pytest.fixture(scope="module")
def models():
    train = EVENTS.take(EVENTS.pairs.items != 3)
    return {name: make_model(name, factors=8, epochs=2).fit(train) for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_items_without_training_rows_rank_last_and_do_not_affect_scores(models, name):
    model, untrained_id = models[name], EVENTS.items.ids[3]
    new_items = pd.DataFrame({"item": ["new"]})
    lists = model.recommend(EVENTS.users.ids[0], top=99, explain=True, new_items=new_items)
    assert set(lists["item"][-2:]) == {untrained_id, "new"}
    assert lists["reason"][-2:].str.contains("no training data").all()
    events = pd.DataFrame(
        {"user": ["ann", "ann", "bob", "cy"], "item": [EVENTS.items.ids[0], "new"] * 2, "event": "view"}
    )
    lists = model.recommend(top=3, new_ratings=events, new_items=new_items).set_index("user")
    assert lists.loc["ann", "score"].tolist() == pytest.approx(lists.loc["bob", "score"].tolist())
    assert lists.loc["cy", "score"].tolist() == sorted(model.data.item_counts, reverse=True)[:3]
    assert not lists.loc["cy", "personal"].any()


def test_saved_models_recommend_without_torch_or_lenskit(models, tmp_path):
    for name, model in models.items():
        model.save(tmp_path / name)
    script = f"""
import sys, recsys
for name in {NAMES}:
    print(*recsys.load_model(f"{tmp_path}/{{name}}").recommend({EVENTS.users.ids[0]!r}, explain=True)["item"])
assert not {{"torch", "lenskit"}} & sys.modules.keys()
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == [" ".join(model.recommend(EVENTS.users.ids[0])["item"]) for model in models.values()]


@pytest.mark.parametrize("name", NAMES)
def test_stored_keys_are_pinned(models, name):
    sublayers = [f"{part}_{role}" for part in ("attention", "feedforward") for role in ("norm", "input", "output")]
    layers = ["output_norm", *(f"{sublayer}{depth}" for sublayer in sublayers for depth in range(2))]
    own_keys = {
        "sasrec": ["lag_factors", *(f"{layer}_{part}" for layer in layers for part in ("weight", "bias"))],
        "ials": ["regularized_gram", "weight"],
        "bpr": [],
    }
    assert set(models[name].learned_arrays()) == {"vocabulary", "vocabulary_counts", "item_factors", *own_keys[name]}
