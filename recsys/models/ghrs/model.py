"""GHRS as a model. Step 7: a user's predicted rating is their cluster's rating."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Self

lazy import networkx as nx
lazy import numpy as np

from recsys.models.biases import compute_user_biases
from recsys.models.ghrs.settings import GHRSSettings
from recsys.models.ghrs.steps import ClusterUsers, FindSimilarItems, TrainAutoencoder, get_user_clustering
from recsys.models.pipeline import PipelineModel, StepContext
from recsys.utils.formatting import format_count
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset, Pairs
lazy from recsys.data.query import Query
lazy from recsys.data.updates import DataUpdate, select_users
lazy from recsys.models.ghrs.centrality import CENTRALITY_NAMES
lazy from recsys.models.ghrs.cluster_ratings import (
    ClusterLikes,
    ClusterRatings,
    build_rating_table,
    find_similar_items,
    sum_over_similar_items,
    sum_ratings,
)
lazy from recsys.models.ghrs.clustering import compute_memberships
lazy from recsys.models.ghrs.encoder import compute_code
lazy from recsys.models.ghrs.features import build_encoder_input, select_side_features
lazy from recsys.models.ghrs.graph import build_graph, compute_degrees, count_agreements


class GHRS(PipelineModel):
    """The graph-based hybrid recommender of Darban and Valipour (2022).

    Users who agree on enough items are connected in a graph. An autoencoder compresses each user's six centralities
    and side information to a code, and k-means clusters the codes. With `m[u, c]` the membership of user `u` in
    cluster `c`, which is 0 or 1 unless the clustering is fuzzy, and sums over the users `v` who rated item `i`::

        prediction(u, i) = sum_c m[u, c] * sum_v(m[v, c] * r[v, i]) / sum_v(m[v, c])

    A cluster without a rating of `i` uses its mean over the 10 most similar items, or else over all items.
    A new user without ratings is encoded from side information, with zero graph features.

    Parameters
    ----------
    tolerance : float, default 0
        Two ratings agree if they differ by at most this.
    alpha : float in (0, 1] or "auto", default "auto"
        Two users are connected if they agree on at least this fraction of the catalog.
    graph_features : sequence of str, default ()
        Additional node features, by their networkx function names.
    path_sources : int, default 2048
        The number of sampled source nodes, on a graph that is too large for exact path centralities.
    location : bool, default False
        Whether the side information includes the region of MovieLens users.
    hidden : sequence of int, default (16,)
        The widths of the encoder's hidden layers. The decoder mirrors them.
    code_size : int, default 4
    optimizer : {"adam", "adagrad", "adadelta", "rmsprop", "adamax", "nadam", "sgd"}, default "adam"
    learning_rate : float or "auto", default "auto"
    epochs : int, default 100
    l1, l2 : float, default 1e-6
        The weights of the elastic-net penalty `l1 * |w| + l2 * w**2`.
    device : str, default "cpu"
        "cpu", "cuda", "cuda:N" or "mps".
    clustering : {"kmeans", "minibatch", "fuzzy"}, default "kmeans"
    k : int, "elbow" or "silhouette", default "elbow"
        The number of clusters, or the rule that selects it from 1 to 30.
    estimator : {"cluster-mean", "residual"}, default "cluster-mean"
        "residual" predicts the user and item biases plus the cluster's mean residual, damped by 25 ratings.
    rank_by : {"likes", "prediction"}, default "likes"
        The order of lists. "likes" is the share of the cluster's users who rated the item as relevant, damped by 25
        users toward the share among all users. "prediction" is the paper's order, which one top rating can lead.
    seed : int, default 0

    Attributes
    ----------
    graph_features : ndarray of shape (user_count, feature_count)
    centers : ndarray of shape (K, code_size)
    memberships : ndarray of shape (user_count, K)
    rating_table : ndarray of shape (K, item_count)
    diagnostics : Diagnostics
        The values `alpha`, `edges`, `k` and `sampled_sources`, and the curves `train_loss` and `val_loss`.

    Raises
    ------
    UserError
        From `fit`, if `alpha` gives no edge or too many, `k` exceeds the number of distinct codes, training diverges,
        or the data exceeds the size limit.
    """

    settings_type = GHRSSettings
    supports_fold_in = True
    stage_name, final_steps, shared_step = "ScoreGHRS", (ClusterUsers, FindSimilarItems), TrainAutoencoder
    settings: GHRSSettings

    graph_features: np.ndarray
    alpha: float
    edge_count: int
    graph_item_count: int  # the catalog size that `alpha` is a fraction of; it excludes items added after the fit
    encoder: dict[str, np.ndarray]
    centers: np.ndarray
    memberships: np.ndarray
    ratings: ClusterRatings
    similar_items: np.ndarray
    rating_table: np.ndarray
    likes: ClusterLikes
    cluster_descriptions: list[str]

    def assemble(self, train: Dataset, context: StepContext) -> None:
        clustering, similar_items = get_user_clustering(context), context.get_result(FindSimilarItems)
        self.alpha, self.edge_count = clustering.features.alpha, clustering.features.edge_count
        self.graph_item_count = len(train.items)
        self.diagnostics = clustering.get_diagnostics(self.settings)
        self.graph_features, self.encoder, self.centers = (
            clustering.features.values,
            clustering.encoder,
            clustering.centers,
        )
        self.memberships = compute_memberships(clustering.code, self.centers, self.settings.clustering)
        self._set_ratings(sum_ratings(train, self.memberships, self.settings.estimator), similar_items)
        self._summarize_clusters()

    def graph(self) -> nx.Graph:
        """Return the similarity graph of the training ratings.

        Returns
        -------
        networkx.Graph
            One node per user, labeled by id. The graph attribute `alpha` is the value that was used.

        Raises
        ------
        UserError
            If the model is not fitted.
        """
        self._check_is_fitted()
        train = self.data
        graph = build_graph(train, count_agreements(train, self.settings), self.settings)
        return graph.to_networkx(list(train.users.ids))

    def estimate(self, pairs: Pairs) -> np.ndarray:
        if self.settings.clustering == "fuzzy":
            predictions = sum(
                membership[pairs.users] * row[pairs.items]
                for membership, row in zip(self.memberships.T, self.rating_table, strict=True)
            )
        else:
            predictions = self.rating_table[self.memberships.argmax(axis=1)[pairs.users], pairs.items]
        return predictions + self.ratings.user_biases[pairs.users]

    def rank_scores(self, query: Query) -> np.ndarray:
        users = query.users
        if self.settings.rank_by == "likes":
            return self.memberships[users] @ self.likes.compute_shares()
        return self.memberships[users] @ self.rating_table + self.ratings.user_biases[users, None]

    def is_personal(self, users: np.ndarray) -> np.ndarray:
        has_edges = self.graph_features[users].any(axis=1)
        if has_edges.all():
            return has_edges
        catalog = self.data.users
        attributes = catalog.features[users][:, select_side_features(catalog, self.settings.location)]
        return has_edges | (np.diff(attributes.indptr) > 0)

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        cluster = int(self.memberships[user].argmax())
        subject = f"Your cluster ({self.cluster_descriptions[cluster]})"
        if self.settings.clustering == "fuzzy":
            membership = self.memberships[user, cluster]
            subject = f"Your main cluster ({membership:.0%} of you; {self.cluster_descriptions[cluster]})"
        if self.settings.rank_by == "likes":
            counts = self.likes.counts[:, items]
            return [
                f"{subject} has {format_count(count, 'user')} who liked it, of {total:,.0f} in all clusters."
                for count, total in zip(counts[cluster], counts.sum(axis=0), strict=True)
            ]
        similar_counts = sum_over_similar_items(self.ratings.counts[[cluster]], self.similar_items[items])[0]
        sentences = []
        for item, similar_count in zip(items, similar_counts, strict=True):
            count, rating = self.ratings.counts[cluster, item], self.rating_table[cluster, item]
            support = format_count(count, "rating")
            if self.settings.estimator == "residual":
                baseline = self.ratings.item_baselines[item]
                evidence = f"moves its usual {baseline:.2f} by {rating - baseline:+.2f}, from {support}"
            elif count:
                evidence = f"gave it {rating:.2f} on average, from {support}"
            elif similar_count:
                support = format_count(similar_count, "rating")
                evidence = f"has not rated it, but gave similar items {rating:.2f}, from {support}"
            else:
                evidence = f"has rated nothing like it, and gives {rating:.2f} on average"
            sentences.append(f"{subject} {evidence}.")
        return sentences

    def for_users(self, user_data: Dataset) -> Self:
        model = copy(self)
        model.data, model.graph_features = user_data, self._find_graph_features(user_data)
        model._assign_clusters()
        user_biases = np.zeros(len(user_data.users))
        if self.settings.estimator == "residual":
            user_biases = compute_user_biases(user_data, self.ratings.item_baselines)
        model.ratings = self.ratings._replace(user_biases=user_biases)
        return model

    def for_items(self, items: Catalog) -> Self:
        padding = (0, len(items) - len(self.data.items))
        baseline = self.data.mean if self.settings.estimator == "residual" else 0
        padded_ratings = self.ratings._replace(
            counts=np.pad(self.ratings.counts, ((0, 0), padding)),
            sums=np.pad(self.ratings.sums, ((0, 0), padding)),
            item_baselines=np.pad(self.ratings.item_baselines, padding, constant_values=baseline),
        )
        model = copy(self)
        model.data = replace(self.data, items=items)
        model.likes = self.likes._replace(counts=np.pad(self.likes.counts, ((0, 0), padding)))
        model._set_ratings(
            padded_ratings, np.vstack([self.similar_items, find_similar_items(items, len(self.data.items))])
        )
        return model

    def for_update(self, update: DataUpdate) -> Self:
        """The graph, the encoder and the centers stay. Changed users are folded in, and all ratings summed again."""
        data, model = update.data, copy(self)
        model.data, model.graph_features = data, self.graph_features[update.previous_users]
        if len(changed_users := update.changed_users):
            user_data = select_users(data, data.users.select(data.users.id_array[changed_users]))
            model.graph_features[changed_users] = self._find_graph_features(user_data)
        # `_find_graph_features` recovers the degrees from the scaled ones and this count.
        model.edge_count = round(self._unscale_degrees(model.graph_features).sum() / 2)
        model._assign_clusters()
        model._set_ratings(
            sum_ratings(data, model.memberships, self.settings.estimator), find_similar_items(data.items)
        )
        model._summarize_clusters()
        return model

    def learned_arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "graph_features": self.graph_features,
            "graph_alpha": np.array(self.alpha),
            "graph_edge_count": np.array(self.edge_count),
            "graph_item_count": np.array(self.graph_item_count),
            "centers": self.centers,
            "similar": self.similar_items,
        }
        return arrays | self.encoder | self.ratings.to_state_dict()

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.graph_features, self.centers = arrays["graph_features"], arrays["centers"]
        self.alpha, self.edge_count = float(arrays["graph_alpha"]), int(arrays["graph_edge_count"])
        self.graph_item_count = int(arrays["graph_item_count"])
        self.encoder = {name: array for name, array in arrays.items() if name.startswith(("weight", "bias"))}
        self._assign_clusters()
        self._set_ratings(ClusterRatings.from_state_dict(arrays), arrays["similar"])
        self._summarize_clusters()

    def _find_graph_features(self, user_data: Dataset) -> np.ndarray:
        """The graph is not rebuilt: a user takes the graph features of the training user with the nearest degree."""
        alpha = self.alpha * self.graph_item_count / len(user_data.items)
        train = replace(self.data, items=user_data.items)
        degrees = compute_degrees(train, user_data, alpha, self.settings.tolerance)
        train_degrees = self._unscale_degrees(self.graph_features)
        nearest_users = [
            index if index >= 0 and train_degrees[index] == degree else np.abs(train_degrees - degree).argmin()
            for index, degree in zip(train.users.get_indices(user_data.users.ids), degrees, strict=True)
        ]
        return self.graph_features[nearest_users] * (degrees > 0)[:, None]

    def _unscale_degrees(self, graph_features: np.ndarray) -> np.ndarray:
        column = CENTRALITY_NAMES.index("degree")
        return np.round(graph_features[:, column] * 2 * self.edge_count / (self.graph_features[:, column].sum() or 1))

    def _assign_clusters(self) -> None:
        code = compute_code(
            self.encoder, build_encoder_input(self.graph_features, self.data.users, self.settings.location)
        )
        self.memberships = compute_memberships(code, self.centers, self.settings.clustering)

    def _summarize_clusters(self) -> None:
        """Count each cluster's likes, and describe it by its size and the attributes that most of its members share."""
        self.likes = ClusterLikes.from_dataset(self.data, self.memberships)
        users = self.data.users
        feature_indices = select_side_features(users, self.settings.location)
        members = self.memberships * (self.data.user_counts > 0)[:, None]
        self.cluster_descriptions = []
        for size, totals in zip(members.sum(axis=0), (users.features.T @ members)[feature_indices].T, strict=True):
            majority_indices = [index for index in np.argsort(-totals, kind="stable")[:3] if totals[index] > size / 2]
            attributes = [
                f"{totals[index] / size:.0%} {users.feature_names[feature_indices[index]]}"
                for index in majority_indices
            ]
            self.cluster_descriptions.append(", ".join([format_count(size, "user"), *attributes]))

    def _set_ratings(self, ratings: ClusterRatings, similar_items: np.ndarray) -> None:
        self.ratings, self.similar_items = ratings, similar_items
        self.rating_table = build_rating_table(ratings, similar_items, self.settings.estimator, self.data.mean)
