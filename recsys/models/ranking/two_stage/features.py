"""The reranker's features. A feature's name is stored with the trees that use it."""

import numpy as np

from recsys.models.ranking.retrievers.spectrum import score_bands
from recsys.models.ranking.retrievers.weights import average_neighbors, propagate
from recsys.models.ranking.two_stage.first_stage import RECENT_DECAY, FirstStage, Retrieval, compute_residuals
from recsys.models.ranking.two_stage.requests import Requests, Task

type Features = dict[str, np.ndarray]

MISSING = -1.0

SESSION_GAP_SECONDS = 1800


class FeatureBuilder:
    """Computes the features of some candidates of each request.

    Parameters
    ----------
    ranks : ndarray of shape (request_count, column_count)
        The columns of `retrieval.candidates` to describe.
    """

    def __init__(self, stage: FirstStage, requests: Requests, retrieval: Retrieval, ranks: np.ndarray) -> None:
        self.stage, self.requests, self.retrieval, self.ranks = stage, requests, retrieval, ranks
        self.history, self.weights = requests.history, stage.models.weights
        self.rows = np.arange(len(requests))[:, None]
        self.items = retrieval.candidates[self.rows, ranks].clip(0)
        self.contexts = {"all": requests.distinct_weights}
        if requests.task != Task.COMPLETION:
            self.contexts["recent"] = requests.compute_decay_weights(RECENT_DECAY)
        if requests.task == Task.NEXT:
            self.contexts["last"] = self.history.lags == 0

    def build(self) -> tuple[list[str], np.ndarray]:
        """Return the names, and finite values of shape (request_count, feature_count, column_count)."""
        schema = self.stage.schema
        features = self._describe_retrieval() | self._describe_similarity() | self._describe_items()
        if schema.has_times:
            features |= self._describe_sequence()
        if schema.has_strengths:
            features |= self._describe_strengths()
        if schema.has_repeats:
            features |= self._describe_repeats()
        values = np.empty((len(self.items), len(features), self.items.shape[1]), np.float32)
        for index, feature in enumerate(features.values()):
            values[:, index] = feature if feature.ndim == 2 else feature[:, None]
        values[np.isnan(values)] = MISSING
        return list(features), values

    def _propagate(self, name: str, row_weights: np.ndarray, use_maximum: bool = False) -> np.ndarray:
        return propagate(self.history.make_matrix(row_weights), self.weights[name], use_maximum)[self.rows, self.items]

    def _average(self, values: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        return self.history.sum_by_user(values * row_weights) / (self.history.sum_by_user(row_weights) + 1e-9)

    def _describe_retrieval(self) -> Features:
        retrieval = self.retrieval
        features = {"rank": self.ranks, "blend": retrieval.scores[self.rows, self.items]}
        for name, scores in retrieval.retriever_scores.items():
            features[f"{name}_relative"] = retrieval.get_relative_scores(name, self.items)
            if not name.startswith("popularity"):
                features[name] = scores[self.rows, self.items]
        if "segments" in features:
            shares = (self.stage.events.item_counts[self.items] + 1) / len(self.stage.events)
            features["segments"] = (
                features["segments"] / shares / np.diff(self.requests.user_features.indptr).clip(1)[:, None]
            )
        return features

    def _describe_similarity(self) -> Features:
        stage, history = self.stage, self.history
        counts = stage.events.item_counts
        retriever_scores, similarities = self.retrieval.retriever_scores, self.weights["similarity"]
        is_known = history.make_matrix(history.is_first).toarray()

        features = {
            "item_count": self.requests.item_counts,
            "similarity_max": self._propagate("similarity", history.is_first, use_maximum=True),
            "similarity_reverse": average_neighbors(is_known, similarities, self.items),
            "second_hop": average_neighbors(self.retrieval.scores, similarities, self.items),
        }
        if "user_neighbors" in retriever_scores:
            neighbor_scores = retriever_scores["user_neighbors"][self.rows, self.items]
            features["user_neighbors_lift"] = neighbor_scores / (counts[self.items] + 3)
        for context, row_weights in self.contexts.items():
            matrix = history.make_matrix(row_weights / np.sqrt(counts[history.items] + 3))
            products, cosines = score_bands(stage.models.factors, matrix, self.items)
            features |= {f"cosine_{context}_{band}": cosine for band, cosine in enumerate(cosines)}
            if context == "all":
                products *= np.sqrt(counts[self.items] + 3)
                features |= {f"projection_{band}": product for band, product in enumerate(products)}
            if stage.attributes is not None:
                totals = history.sum_by_user(row_weights)[history.users]
                profiles = stage.attributes.compute_profiles(history.make_matrix(row_weights / totals))
                for group, scores in enumerate(stage.attributes.score_groups(profiles, self.items)):
                    features[f"attribute_{context}_{group}"] = scores
        return features

    def _describe_items(self) -> Features:
        """Describe each candidate as of the request, and relative to the items of the history."""
        trends, times = self.stage.trends, self.requests.trend_times
        features = trends.compute_statistics(times, self.items)
        popularities, strengths = trends.compute_levels(times[self.history.users], self.history.items)
        for context, row_weights in self.contexts.items():
            mean_popularity = self._average(np.log(popularities + 1e-6), row_weights)[:, None]
            features[f"popularity_change_{context}"] = np.log(features["popularity"] + 1e-6) - mean_popularity
            if self.stage.schema.has_strengths:
                mean_strength = self._average(strengths, row_weights)[:, None]
                features[f"strength_change_{context}"] = features["mean_strength"] - mean_strength
        if self.stage.schema.has_times:
            features["trend_ratio"] = features["trend_0.04"] / (features["popularity"] + 1e-6)
            if self.requests.task != Task.NEXT:
                last_times = np.fmin(self.history.last_times, times)
                earlier = trends.compute_statistics(last_times, self.items)
                features |= {f"{name}_at_last_event": earlier[name] for name in ("age", "trend_0.04", "trend_0.15")}
        return features

    def _describe_sequence(self) -> Features:
        requests, history = self.requests, self.history
        last_times = history.last_times
        ages = last_times[history.users] - history.times
        features = {
            "history_duration": last_times - requests.get_first(history.times),
            "nearby_max": self._propagate("nearby", history.is_first, use_maximum=True),
        }
        if requests.task == Task.COMPLETION:
            earlier = self.stage.trends.compute_statistics(np.nan_to_num(requests.get_first(history.times)), self.items)
            return features | {
                "following": self._propagate("following", requests.distinct_weights),
                "trend_at_first_event": earlier["trend_0.04"],
            }
        is_in_session = ages <= SESSION_GAP_SECONDS
        features |= {
            "gap": requests.times - requests.get_by_lag(history.times, 0),
            "session_length": history.sum_by_user(is_in_session),
            "ease_recent": self._propagate("ease", self.contexts["recent"]),
            "similarity_recent": self._propagate("similarity", self.contexts["recent"]),
        }
        if requests.task == Task.FORECAST:
            return features | {"staleness": np.maximum(requests.times - self.stage.trends.end_time, 0)}
        return features | {
            "simultaneous_count": history.sum_by_user(ages == 0),
            "previous_gap": requests.get_by_lag(ages, 1),
            "recent_duration": requests.get_by_lag(ages, 5),
            "following_last": self._propagate("following", history.lags == 0),
            "following_second": self._propagate("following", history.lags == 1),
            "nearby_last": self._propagate("nearby", history.lags == 0),
            "nearby_simultaneous": self._propagate("nearby", ages == 0),
            "similarity_last": self._propagate("similarity", history.lags == 0),
        }

    def _describe_strengths(self) -> Features:
        history = self.history
        features = {
            f"user_strength_{context}": self._average(history.strengths, weights)
            for context, weights in self.contexts.items()
        }
        weights = history.strengths / np.sqrt(self.requests.item_counts[history.users])
        similarity = self._propagate("similarity", weights)
        features["ease_strength"] = self._propagate("ease", weights)
        scale = self.retrieval.retriever_scores["similarity"][self.rows, self.items] + 0.01
        features["neighbor_strength"] = similarity / scale
        if "ease_residual" in self.weights:
            item_strengths = self.stage.events.item_strengths
            offsets = history.sum_by_user(history.strengths - item_strengths[history.items]) / (
                self.requests.item_counts + 5
            )
            residuals = self._propagate("ease_residual", compute_residuals(history, item_strengths))
            features["ease_residual"] = residuals
            features["predicted_strength"] = offsets[:, None] + item_strengths[self.items] + residuals
            features["user_relevant_share"] = self._average(history.is_relevant, np.ones(len(history)))
        return features

    def _describe_repeats(self) -> Features:
        """Describe the user's own rows of each candidate."""
        history = self.history

        def sum_by_item(values: np.ndarray) -> np.ndarray:
            return history.make_matrix(values).toarray()[self.rows, self.items]

        counts = sum_by_item(np.ones(len(history)))
        features = {
            "repeat_count": counts,
            "repeat_relevant_count": sum_by_item(history.is_relevant),
            "repeat_strength": sum_by_item(history.strengths),
            "user_repeat_share": 1 - self._average(history.is_first, np.ones(len(history))),
        }
        if self.stage.schema.has_times:
            last_rows = np.full((len(self.items), history.item_count), -1, np.int32)
            np.maximum.at(last_rows, (history.users, history.items), np.arange(len(history), dtype=np.int32))
            rows = last_rows[self.rows, self.items]
            times = np.fmax(self.requests.times, history.last_times)
            visit_counts = history.sum_by_user(history.is_first_at_time)
            ages = history.last_times[history.users] - history.times
            durations = history.last_times - self.requests.get_first(history.times) + 1
            features |= {
                "repeat_lag": np.append(history.lags, np.nan)[rows],
                "repeat_age": times[:, None] - np.append(history.times, np.nan)[rows],
                "repeat_rate": counts / (visit_counts[:, None] + 1),
                "repeat_decayed": sum_by_item(np.nan_to_num(0.1 ** (ages / durations[history.users]), nan=1)),
                "visit_count": visit_counts,
            }
        return features
