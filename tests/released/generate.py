"""Generate the fixtures of a released format. Run it with that release installed, outside the checkout.

    python generate.py WORKING_DIRECTORY OUTPUT_DIRECTORY

Format 1 is from 0.1.0, where `MODELS` is in `recsys.registry`. Its archives are never regenerated.
MLflow records absolute paths, so use a neutral WORKING_DIRECTORY and installation path. All data is synthetic.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from recsys import load_model
from recsys.data.demo import synthetic
from recsys.models.registry import MODELS

MODEL_SPECS = {name: name for name in MODELS} | {
    "ghrs": "ghrs(k=3,epochs=10)",
    "ghrs-fuzzy": "ghrs(k=3,epochs=10,clustering=fuzzy,estimator=residual,location=true)",
    "fcnhsmra-raters": "fcnhsmra(neighborhood=raters,similarity=pearson)",
    "hybrid": "hybrid(rank=2,samples=6)",
    "svd": "svd(factors=2)",
    "svdpp": "svdpp(factors=2)",
    "nmf": "nmf(factors=2)",
    "myfm": "myfm(rank=2,iterations=8)",
    "plugin": "plugin.DampedMean(damping=3)",
}
PLUGIN_SOURCE = """import numpy as np

from recsys import Model, Settings


class DampingSettings(Settings):
    damping: float = 1.0


class DampedMean(Model):
    settings_type = DampingSettings

    def learn(self, train):
        sums = np.bincount(train.pairs.items, train.ratings, len(train.items))
        self.means = (sums + self.settings.damping * train.mean) / (train.item_counts + self.settings.damping)

    def estimate(self, pairs):
        return self.means[pairs.items]
"""
DATA_OPTIONS = ("--dataset", "ratings.csv", "--users", "users.csv", "--items", "items.csv")


def write_inputs(directory):
    directory.mkdir(parents=True)
    os.chdir(directory)
    data = synthetic(30, 24, 360, seed=3)
    ids = {"user": data.users.id_array[data.pairs.users], "item": data.items.id_array[data.pairs.items]}
    pd.DataFrame(ids | {"rating": data.ratings, "timestamp": data.pairs.times}).to_csv("ratings.csv", index=False)
    emails = [f"user{user_id}@example.com" for user_id in data.users.ids]
    pd.DataFrame({"user": data.users.ids, **data.users.attributes, "email": emails}).to_csv("users.csv", index=False)
    pd.DataFrame({"item": data.items.ids, **data.items.attributes}).to_csv("items.csv", index=False)
    Path("plugin.py").write_text(PLUGIN_SOURCE)


def run_command(*arguments):
    subprocess.run([sys.executable, "-m", "luigi", "--module", "workflows", *arguments], check=True)


def write_expected_results():
    sys.path.append(str(Path.cwd()))
    Path("expected").mkdir()
    new_ratings = pd.DataFrame({"user": "new", "item": ["1", "2", "3"], "rating": [5, 2, 4]})
    pairs = pd.MultiIndex.from_product([["1", "2", "3"], ["4", "5", "6"]], names=["user", "item"]).to_frame(False)
    for name in MODEL_SPECS:
        model = load_model(f"models/{name}")
        model.predict(pairs).to_csv(f"expected/{name}-predictions.csv", index=False)
        lists = model.recommend(["1", "2", "new"], top=3, explain=True, new_ratings=new_ratings)
        lists.to_csv(f"expected/{name}-lists.csv", index=False)
    runs = {
        run.info.run_id: {"name": run.info.run_name, "status": run.info.status, **run.data.to_dictionary()}
        for run in MlflowClient("sqlite:///mlflow.db").search_runs(["1"])
    }
    Path("expected/runs.json").write_text(json.dumps(runs))


def write_archive(path, *names):
    def filter_member(member):
        member.uname = member.gname = ""
        return None if "__pycache__" in member.name else member

    with tarfile.open(path, "w:xz", preset=9) as archive:
        for name in names:
            archive.add(name, filter=filter_member)


def main(working_directory, output_directory):
    write_inputs(working_directory / "project")
    for name, spec in MODEL_SPECS.items():
        run_command("Train", *DATA_OPTIONS, "--model", spec, "--out", f"models/{name}", "--registered-name", name)
    run_command("EvaluateFCNHSMRA", *DATA_OPTIONS, "--folds", "2")
    grid = '{"damping": [1, 5]}'
    run_command("Sweep", *DATA_OPTIONS, "--folds", "2", "--model", "item-mean", "--grid", grid, "--out", "sweep")
    write_expected_results()
    write_archive(output_directory / "project.tar.xz", *sorted(os.listdir()))  # noqa: PTH208

    write_inputs(working_directory / "outputs")
    one_fold = (*DATA_OPTIONS, "--folds", "1")
    run_command("EvaluateGHRS", *one_fold, "--epochs", "3", "--graphml", "--out", "out/EvaluateGHRS")
    run_command("EvaluateHybrid", *one_fold, "--samples", "4", "--out", "out/EvaluateHybrid")
    run_command("Compare", *one_fold, "--models", "bias,item-mean", "--out", "out/Compare")
    run_command("Sweep", *one_fold, "--model", "item-mean", "--grid", grid, "--metric", "ndcg", "--out", "out/Sweep")
    run_command("ColdStart", "--dataset", "demo", "--models", "bias", "--out", "out/ColdStart")
    run_command("GHRSControls", *one_fold, "--k", "1,2", "--out", "out/GHRSControls")
    run_command("ReproducePapers", *one_fold, "--out", "out/ReproducePapers")
    run_command("Recommend", "--model-dir", "../project/models/hybrid", "--out", "out/Recommend")
    # The embedded images would triple the size of the archive.
    report = Path("out/ReproducePapers/report.html")
    report.write_text(re.sub(r'base64,[^"]*', "base64,", report.read_text()))
    write_archive(output_directory / "outputs.tar.xz", "out")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
