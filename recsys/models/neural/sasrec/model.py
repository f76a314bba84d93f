"""SASRec as a model."""

lazy import numpy as np

from recsys.errors import UserError
from recsys.models.diagnostics import Diagnostics
from recsys.models.embedding_ranker import EmbeddingRanker
from recsys.models.neural.sasrec.settings import SASRecSettings
lazy from recsys.data.dataset import Dataset
lazy from recsys.data.query import Query
lazy from recsys.models.neural.fitting import fit_module
lazy from recsys.models.neural.sasrec.encoder import encode_sequence
lazy from recsys.models.neural.sasrec.module import SASRecModule
lazy from recsys.models.neural.sasrec.sequences import build_sequences
lazy from recsys.training.callbacks import EarlyStopping

# Logits per epoch: rows times items.
MAX_CPU_LOGITS, MAX_GPU_LOGITS = 1e11, 1e13
DENSE_ROWS_PER_ITEM = 100
REASON_ITEM_COUNT = 10


class SASRec(EmbeddingRanker):
    """The self-attentive next-item model of Kang and McAuley (2018), with a softmax over all items.

    A causal transformer maps a user's items, in chronological order, to hidden states `h[t]`. With item embeddings
    `e`, training minimizes the sum over `t` of::

        -log softmax(e @ h[t])[item[t + 1]]

    and a request's scores are `e @ h` for its last event. Ratings, event types, weights and the request's time are
    not inputs.

    Parameters
    ----------
    factors : int, default 64
        The width of the embeddings and hidden layers.
    layers : int, default 2
    heads : int, default 1
    max_length : int, default 200
        The number of most recent events that a request uses, and the length of a training window.
    dropout : float or "auto", default "auto"
        "auto" is 0.2 from 100 training rows per item, and else 0.5.
    learning_rate : float, default 0.002
    batch_size : int, default 64
        Sequences per step of Adam.
    epochs : int, default 200
        The maximum number of epochs.
    early_stopping : int, default 20
        Stop after this many epochs without a better nDCG on the held-out last events of up to 4,096 users, and
        restore the best weights. With 0, all events are used for all `epochs`.
    device : str, default "cpu"
        "cpu", "cuda", "cuda:N" or "mps". It affects only training.
    seed : int, default 0
    checkpoint : Path, optional

    Attributes
    ----------
    diagnostics : Diagnostics
        The values `dropout` and `best_epoch`, and the curves `train_loss` and `val_ndcg`.

    Raises
    ------
    UserError
        From `fit`, if rows times items exceeds 1e11 on a CPU or 1e13 on a GPU, or if training diverges.
    """

    settings_type = SASRecSettings
    settings: SASRecSettings
    libraries = ("recsys.models.neural.fitting", "recsys.models.neural.sasrec.module", "torch._dynamo")
    context_name = "recent history"

    def fit_factors(self, train: Dataset) -> dict[str, np.ndarray]:
        settings, vocabulary_size = self.settings, len(self.vocabulary)
        self._check_size(len(train) * vocabulary_size)
        tokens = self.get_tokens(train.pairs.items)
        sequences = build_sequences(train, tokens, settings.max_length, settings.early_stopping > 0, self.seed)
        if not len(sequences.train_windows):
            self.diagnostics = Diagnostics(notes=["No user has a next item to learn from, so lists are by popularity."])
            return {"item_factors": np.zeros((vocabulary_size, settings.factors), np.float32)}
        default_dropout = 0.2 if len(train) >= DENSE_ROWS_PER_ITEM * vocabulary_size else 0.5
        dropout = default_dropout if settings.dropout == "auto" else settings.dropout
        self.diagnostics = Diagnostics({"dropout": dropout})
        has_validation = len(sequences.validation_windows) > 0
        module = fit_module(
            self,
            lambda: SASRecModule(sequences, vocabulary_size, dropout, settings),
            epochs=settings.epochs,
            device=settings.device,
            early_stopping=EarlyStopping(settings.early_stopping, "val_ndcg", "max") if has_validation else None,
        )
        return module.network.export_arrays()

    def compute_user_factors(self, query: Query) -> np.ndarray:
        history, settings, arrays = query.history, self.settings, self.learned_arrays()
        user_factors = np.zeros((len(query), settings.factors))
        if "lag_factors" not in arrays:  # the training data had no sequence
            return user_factors
        tokens = self.get_tokens(history.pairs.items[history.chronological_order])
        for user, sequence in enumerate(np.split(tokens, history.user_indptr[1:-1])):
            if len(window := sequence[sequence >= 0][-settings.max_length :]):
                user_factors[user] = encode_sequence(arrays, window, settings.layers, settings.heads)
        return user_factors

    def get_context_items(self, user: int) -> np.ndarray:
        history = self.data.take_users(np.array([user]))
        items = history.pairs.items[history.chronological_order]
        return items[self.get_tokens(items) >= 0][-min(REASON_ITEM_COUNT, self.settings.max_length) :]

    def _check_size(self, logit_count: int) -> None:
        is_cpu = self.settings.device == "cpu"
        if logit_count > (limit := MAX_CPU_LOGITS if is_cpu else MAX_GPU_LOGITS):
            gpu_hint = "`device='cuda'`, " if is_cpu else ""
            raise UserError(
                f"sasrec would compute {logit_count:.1e} logits per epoch (rows times items), over its limit of "
                f"{limit:.0e} on {self.settings.device}. Use {gpu_hint}a higher `min_interactions`, or the model ials."
            )
