"""Plug-in models, copied into each test project. A test can count the fits of `Shifted`, block one, or fail one."""

import time
from pathlib import Path

import numpy as np

from recsys import Model, Ranker, Settings


class ShiftSettings(Settings):
    shift: float = 0.0


class Shifted(Model):
    settings_type = ShiftSettings

    def learn(self, train):
        shift = self.settings.shift
        with Path("fits.log").open("a") as log:
            log.write(f"{shift}\n")
        while Path(f"block-{shift:g}").exists():
            time.sleep(0.02)
        if Path(f"fail-{shift:g}").exists():
            raise RuntimeError("injected failure")
        self.level = train.mean + shift

    def estimate(self, pairs):
        return np.full(len(pairs), self.level)


class CooccurrenceSettings(Settings):
    sign: int = 1  # -1 reverses the ranking


class Cooccurrence(Ranker):
    settings_type = CooccurrenceSettings

    def learn(self, train):
        rated = train.rated.toarray().astype(bool).astype(float)
        counts = np.einsum("ui,uj->ij", rated, rated)
        self.similarities = self.settings.sign * counts / np.sqrt(1 + counts.diagonal())

    def rank_scores(self, query):
        return query.history.rated.astype(bool).astype(float) @ self.similarities
