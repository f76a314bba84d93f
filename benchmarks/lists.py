"""The quality of default lists: dislikes, the papers' models, cold start, updates and diversity."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from benchmarks import inputs
from benchmarks.measure import print_table
from recsys import Dataset, Hybrid, Query, Ranker, cross_validate
from recsys.data.catalog import Catalog
from recsys.data.updates import select_users
from recsys.evaluation.scoring import collect_results
from recsys.evaluation.settings import ScoringSettings
from recsys.metrics.catalog import NDCG, NDCG_NAME
from recsys.metrics.exposure import Diversity
from recsys.metrics.results import FoldResults, RankedLists
from recsys.models.recommender import Recommender
from recsys.numerics.similarity import normalize_rows
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings

NEW_VOLUME = "Harry Potter and the Goblet of Fire (Book 4)"


class AttributeCosine(Ranker):
    """The sum of an item's attribute cosines with the user's liked items."""

    def learn(self, train: Dataset) -> None:
        self.vectors = normalize_rows(train.items.features)

    def rank_scores(self, query: Query) -> np.ndarray:
        likes = query.history.matrix(query.history.is_relevant.astype(np.float32))
        return (self.vectors @ (likes @ self.vectors).T.toarray()).T.copy()


class CountryPopularity(Ranker):
    """The number of relevant ratings from the user's country. The overall number breaks ties."""

    def learn(self, train: Dataset) -> None:
        is_country = [name.startswith("User-Country") for name in train.users.feature_names]
        self.countries = train.users.features[:, np.flatnonzero(is_country)]
        self.counts = (self.countries.T @ train.matrix(train.is_relevant.astype(float))).toarray()

    def rank_scores(self, query: Query) -> np.ndarray:
        return self.countries[query.users] @ self.counts + self.data.relevant_counts / len(self.data)


def build_frame(data: Dataset) -> pd.DataFrame:
    ids = {"user": data.users.id_array[data.pairs.users], "item": data.items.id_array[data.pairs.items]}
    return pd.DataFrame(
        ids | {"rating": data.ratings} | ({} if data.pairs.times is None else {"time": data.pairs.times})
    )


def split_fold(data: Dataset, split: str = "kfold", fold_index: int = 0) -> tuple[Dataset, Dataset]:
    fold = make_fold(data, SplitSettings(split=split), fold_index)
    return data.subset(fold.train), data.take(fold.test)


def rank_test_users(model: Recommender, test: Dataset) -> FoldResults:
    return collect_results(model, test.take(test.is_relevant), {}, ScoringSettings())


def recommend_test_users(model: Recommender, test: Dataset, **options: object) -> FoldResults:
    """Return the lists of `recommend`, for the users who have a relevant test rating."""
    users = np.unique(test.pairs.users[test.is_relevant])
    table = model.recommend(test.users.id_array[users], **options)
    items, scores = test.items.get_indices(table["item"]).reshape(-1, 10), table["score"].to_numpy().reshape(-1, 10)
    return FoldResults(model.data, test, {}, RankedLists(users, items, scores))


def format_ndcg(results: FoldResults) -> str:
    return f"{NDCG(10).compute(results):.4f}"


def measure_dislikes() -> None:
    data = inputs.load_data("ml-100k")
    model = Hybrid().fit(data)
    films = [item for index, item in enumerate(data.items.ids) if "Star Trek" in data.items.get_title(index)]
    overlaps = []
    for items in combinations(films, 4):
        ratings = pd.DataFrame(
            {"user": np.repeat(["low", "high"], 4), "item": items * 2, "rating": np.repeat([1, 5], 4)}
        )
        overlaps.append(model.recommend(new_ratings=ratings)["item"].duplicated().sum())
    cited = model.recommend(explain=True)["reason"].str.extractall(r"\((\d)\)[,.]")[0].astype(int)
    rows = [
        (f"Shared of the top 10, mean over {len(overlaps)} sets of four Star Trek films", float(np.mean(overlaps))),
        ("The same, maximum", max(overlaps)),
        ("Lowest rating that a reason cites", cited.min()),
    ]
    print_table("Dislikes on ML-100K", ["Measure", "Value"], rows)


def measure_models() -> None:
    data = inputs.load_data("ml-100k")
    without_side_tables = replace(data, users=Catalog(data.users.ids), items=Catalog(data.items.ids))
    specs = ["hybrid", "popularity", "ghrs", "ghrs(rank_by=prediction)", "fcnhsmra", "fcnhsmra(rank_by=prediction)"]
    cases = [("hybrid, no side tables", "hybrid", without_side_tables), *((spec, spec, data) for spec in specs)]
    rows = (
        (label, f"{cross_validate(inputs.create_model(spec), source)[NDCG_NAME].mean():.4f}")
        for label, spec, source in cases
    )
    print_table("ML-100K, five official folds", ["Model", "nDCG@10"], rows)


def measure_diversity() -> None:
    train, test = split_fold(inputs.load_data("ml-100k"))
    model = Hybrid().fit(train)
    results = {weight: recommend_test_users(model, test, diversity=weight) for weight in (0, 0.1, 0.3, 0.5, 0.7)}
    rows = ((weight, format_ndcg(result), Diversity(10).compute(result)) for weight, result in results.items())
    print_table("Diversity on ML-100K, first fold", ["diversity", "nDCG@10", "Intra-list diversity"], rows)


def measure_cold_items() -> None:
    data = inputs.load_data("book-crossing")
    (train, test), (kfold_train, kfold_test) = split_fold(data, "cold-items"), split_fold(data)

    def measure_model(model: Recommender) -> Iterator[str]:
        yield type(model).__name__
        yield format_ndcg(rank_test_users(model.fit(train), test))
        yield format_ndcg(recommend_test_users(model, test, candidates=data.items.id_array[test.item_counts > 0]))
        yield format_ndcg(rank_test_users(model.fit(kfold_train), kfold_test))

    header = ["nDCG@10", "cold-items, whole catalog", "cold-items, withheld items", "kfold"]
    print_table("Book-Crossing, first fold", header, map(measure_model, (Hybrid(), AttributeCosine())))


def measure_cold_users() -> None:
    data = inputs.load_data("book-crossing")

    def measure_fold(fold_index: int) -> list:
        train, test = split_fold(data, "cold-users", fold_index)
        hybrid, baseline = (rank_test_users(model.fit(train), test) for model in (Hybrid(), CountryPopularity()))
        first_items = np.unique(hybrid.judged.items[:, 0], return_counts=True)[1]
        top_share = f"{first_items.max() / first_items.sum():.0%}"
        return [fold_index + 1, format_ndcg(hybrid), format_ndcg(baseline), len(first_items), top_share]

    header = ["Fold", "Hybrid", "Popularity by country", "Distinct first books", "Share of the most frequent"]
    print_table("Book-Crossing, cold-users, nDCG@10", header, map(measure_fold, range(5)))


def measure_new_volume() -> None:
    """Withhold one volume of a series, and add it under a new id with top ratings from 60 of its raters."""
    data = inputs.load_data("book-crossing")
    titles = pd.Series(map(data.items.get_title, range(len(data.items))))
    volume = np.where(titles == NEW_VOLUME, data.item_counts, 0).argmax()
    is_volume = (titles == NEW_VOLUME).to_numpy()[data.pairs.items]
    raters = np.random.default_rng(0).choice(data.pairs.users[data.pairs.items == volume], 60, replace=False)
    train = data.subset(~is_volume)
    is_series = titles.str.startswith("Harry Potter and the").to_numpy()
    like_counts = np.bincount(train.pairs.users, train.is_relevant & is_series[train.pairs.items])
    fans = data.users.id_array[np.setdiff1d(np.flatnonzero(like_counts >= 2), raters)]
    attributes = pd.DataFrame({"item": "new"} | {name: [row[volume]] for name, row in data.items.attributes.items()})
    ratings = pd.DataFrame({"user": data.users.id_array[raters], "item": "new", "rating": data.scale.high})

    model = Hybrid().fit(train)
    updated = model.update(ratings, new_items=attributes)
    models = {"Attributes only": model.update(new_items=attributes), "Update": updated}
    models["Refit"] = Hybrid().fit(updated.data)
    ranks = {
        label: model.recommend(fans, top=100).query("item == 'new'").set_index("user")["rank"].reindex(fans)
        for label, model in models.items()
    }

    def describe_model(label: str) -> list:
        reference_ranks = ranks[label][ranks["Refit"] <= 10].fillna(np.inf)
        similar_title = models[label].get_similar_items("new", 1)["title"].item()
        return [label, (ranks[label] <= 10).sum(), (reference_ranks <= 10).sum(), reference_ranks.max(), similar_title]

    rows = map(describe_model, models)
    header = ["Model", f"In the top 10, of {len(fans)} fans", "Of the refit's", "Worst rank of those", "Most similar"]
    print_table("A new volume on Book-Crossing", header, rows)


def measure_cpu_seconds(create_model: Callable[[], Recommender]) -> tuple[Recommender, float]:
    """The time includes `learned_arrays`, which fits the hybrid's retriever."""
    start_time = time.process_time()
    model = create_model()
    model.learned_arrays()
    return model, time.process_time() - start_time


def measure_updates() -> None:
    """Apply the last training ratings by time in batches of 1%. The test ratings are the first fold's."""
    train, test = split_fold(inputs.load_data("ml-1m"))
    train_frame, test_frame = build_frame(train), build_frame(test)
    percentiles = np.argsort(np.argsort(train.pairs.times, kind="stable")) * 100 // len(train)
    Hybrid(samples=2).fit(test).update(train_frame.head(9)).recommend(test.users.ids[0])  # compiles
    refit, refit_seconds = measure_cpu_seconds(lambda: Hybrid().fit(train))

    def score_model(model: Recommender, user_ids: np.ndarray) -> Iterator[str]:
        for frame in (test_frame, test_frame[test_frame["user"].isin(user_ids)]):
            yield f"{np.sqrt(np.mean((model.predict(frame)['prediction'] - frame['rating']) ** 2)):.4f}"
            yield format_ndcg(recommend_test_users(model, test.take(frame.index.to_numpy())))

    for batch_count in (1, 10):
        is_old = percentiles < 100 - batch_count
        old = train.subset(is_old)
        old = select_users(old, old.users.select(old.users.id_array[old.user_counts > 0]))
        stale = updated = Hybrid().fit(old)
        for percentile in range(100 - batch_count, 100):
            batch = train_frame[percentiles == percentile]
            users = train.users.select(batch["user"].unique())
            attributes = pd.DataFrame({"user": users.ids, **users.attributes})
            updated, seconds = measure_cpu_seconds(partial(updated.update, batch, new_users=attributes))
        user_ids = train_frame.loc[~is_old, "user"].unique()
        cases = (("No update", stale, ""), ("Update", updated, seconds), ("Refit", refit, refit_seconds))
        print_table(
            f"ML-1M, {batch_count} x 1%: {len(user_ids)} changed users, {len(train.users) - len(old.users)} new",
            ["Model", "RMSE", "nDCG@10", "RMSE, changed users", "nDCG@10, changed users", "CPU s"],
            ([label, *score_model(model, user_ids), seconds] for label, model, seconds in cases),
        )


def run_suite() -> None:
    measure_dislikes()
    measure_models()
    measure_diversity()
    measure_cold_items()
    measure_cold_users()
    measure_new_volume()
    measure_updates()
