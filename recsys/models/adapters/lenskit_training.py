"""Train LensKit's implicit-feedback factorizations on a sparse matrix."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from lenskit.als import ImplicitMFScorer
from lenskit.data import Dataset, DatasetBuilder
from lenskit.flexmf import FlexMFImplicitScorer
from lenskit.parallel import NestedPool, ensure_parallel_init
from lenskit.training import TrainingOptions
from scipy import sparse
from threadpoolctl import threadpool_limits

from recsys.errors import UserError
from recsys.training.isolation import isolate_fit
from recsys.utils.environment import get_thread_count
from recsys.utils.progress import track_progress


def train_ials(matrix: sparse.csr_array, seed: int, **config: Any) -> np.ndarray:
    """Return the item factors of `ImplicitMFScorer(**config)`."""
    try:
        return _train_scorer(ImplicitMFScorer(**config), matrix, seed, "iALS").item_embeddings
    except RuntimeError as error:
        if "ALS solve error" not in str(error.__cause__):
            raise
        raise UserError(
            f"iALS has a singular system with `regularization={config['regularization']:g}` and "
            f"`weight={config['weight']:g}`. Raise `regularization`."
        ) from None


def train_bpr(matrix: sparse.csr_array, seed: int, **config: Any) -> np.ndarray:
    """Return the item factors of `FlexMFImplicitScorer(preset="bpr", **config)`."""
    scorer = _train_scorer(FlexMFImplicitScorer(preset="bpr", **config), matrix, seed, "BPR")
    return scorer.model.i_embed.weight.numpy(force=True)


def _train_scorer(scorer: Any, matrix: sparse.csr_array, seed: int, label: str) -> Any:
    # torch.compile would need a C++ compiler, and take longer than most fits.
    options = TrainingOptions(rng=seed, device="cpu", environment={"LK_TORCH_COMPILE": "0"})
    with _isolate_lenskit(seed):
        trainer = scorer.create_trainer(_convert_matrix(matrix), options)
        for _ in track_progress(range(scorer.config.epochs), label):
            trainer.train_epoch()
        trainer.finalize()
    return scorer


def _convert_matrix(matrix: sparse.csr_array) -> Dataset:
    builder = DatasetBuilder()
    builder.add_entities("user", np.arange(matrix.shape[0]))
    builder.add_entities("item", np.arange(matrix.shape[1]))
    users, items = (indices.astype(np.int64) for indices in matrix.nonzero())
    interactions = pd.DataFrame({"user_id": users, "item_id": items})
    builder.add_interactions("interaction", interactions, entities=["user", "item"], allow_repeats=False, default=True)
    return builder.build()


@contextmanager
def _isolate_lenskit(seed: int) -> Iterator[None]:
    """Revert the global settings that LensKit changes on first use, and use threads that end with the block."""
    with isolate_fit(seed, torch.device("cpu")), ExitStack() as stack:
        warnings.filterwarnings("ignore", module=r"lenskit\b")
        stack.callback(torch.multiprocessing.set_sharing_strategy, torch.multiprocessing.get_sharing_strategy())
        with threadpool_limits(1):
            ensure_parallel_init()
        torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        # LensKit's global pool ignores RECSYS_THREADS, and a forked child would wait forever for its threads.
        stack.enter_context(NestedPool(n_threads=get_thread_count()))
        # LensKit 2026.4 looks the pool up in a new thread, where its context variable is unset.
        stack.enter_context(patch.object(NestedPool, "active_accel_pool", return_value=NestedPool.active_accel_pool()))
        stack.enter_context(redirect_stdout(StringIO()))  # it prints the tracebacks of the errors that it raises
        yield
