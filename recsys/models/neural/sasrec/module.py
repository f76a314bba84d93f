"""SASRec's Lightning module.

On a CPU, a batch is split into shards of similar length, which minimizes padding. Threads compute the shards'
gradients, and they are summed in a fixed order, so the result does not depend on the thread count.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import torch
from pytorch_lightning import LightningModule

from recsys.models.neural.sasrec.network import Dropout, Network, pack_windows
from recsys.models.neural.sasrec.sequences import Sequences, expand_ranges
from recsys.models.neural.sasrec.settings import SASRecSettings
from recsys.utils.parallel import make_chunks, parallel_map

# Sizes for the CPU's caches, and for a GPU's memory.
CPU_SHARD_TOKENS, GPU_SHARD_TOKENS = 2048, 2**16
CPU_CHUNK_LOGITS, GPU_CHUNK_LOGITS = 2**20, 2**27
MIN_CHUNK_ROWS = 128


class ShuffledBatches:
    """The rows of `windows`, in new random batches on every iteration."""

    def __init__(self, windows: np.ndarray, batch_size: int) -> None:
        self.windows, self.chunks = windows, make_chunks(len(windows), batch_size)

    def __iter__(self) -> Iterator[np.ndarray]:
        shuffled = self.windows[torch.randperm(len(self.windows)).numpy()]
        for chunk in self.chunks:
            yield shuffled[chunk]


class SASRecModule(LightningModule):
    def __init__(self, sequences: Sequences, vocabulary_size: int, dropout: float, settings: SASRecSettings) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.sequences, self.dropout, self.settings = sequences, dropout, settings
        self.network = Network(vocabulary_size, settings)
        is_cpu = settings.device == "cpu"
        self.shard_tokens = CPU_SHARD_TOKENS if is_cpu else GPU_SHARD_TOKENS
        self.chunk_rows = max(MIN_CHUNK_ROWS, (CPU_CHUNK_LOGITS if is_cpu else GPU_CHUNK_LOGITS) // vocabulary_size)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.settings.learning_rate, betas=(0.9, 0.98), fused=True)

    def train_dataloader(self) -> ShuffledBatches:
        return ShuffledBatches(self.sequences.train_windows, self.settings.batch_size)

    def val_dataloader(self) -> np.ndarray:
        """Return one batch, or none without validation."""
        windows = self.sequences.validation_windows
        return windows[None][: len(windows)]

    def training_step(self, windows: np.ndarray) -> None:
        seed = int(torch.randint(2**31, ()))

        def compute_shard(indices: np.ndarray) -> tuple[torch.Tensor, int, tuple[torch.Tensor, ...]]:
            generator = torch.Generator(self.device).manual_seed(seed + int(indices[0]))
            return self.compute_gradients(windows[indices], Dropout(self.dropout, generator))

        losses, target_counts, gradients = zip(*self._map_shards(compute_shard, windows), strict=True)
        target_count = sum(target_counts)
        for parameter, first, *others in zip(self.parameters(), *gradients, strict=True):
            parameter.grad = sum(others, first) / target_count
        self.trainer.optimizers[0].step()
        self.log("train_loss", sum(losses) / target_count, on_step=False, on_epoch=True, batch_size=target_count)

    def compute_gradients(
        self, windows: np.ndarray, dropout: Dropout
    ) -> tuple[torch.Tensor, int, tuple[torch.Tensor, ...]]:
        """Return the summed cross-entropy of the targets of `windows`, their count, and its gradient per parameter."""
        inputs, rows = pack_windows(self.sequences.tokens, windows, self.device)
        indices = np.flatnonzero(self.sequences.is_target[rows + 1])
        targets = self._to_tensor(self.sequences.tokens[rows[indices] + 1])
        hidden = self.network(inputs, dropout).index_select(0, self._to_tensor(indices))
        item_factors = self.network.item_factors
        loss, hidden_gradient, item_gradient = compute_cross_entropy(hidden, item_factors, targets, self.chunk_rows)
        gradients = torch.autograd.grad([hidden, item_factors], [*self.parameters()], [hidden_gradient, item_gradient])
        return loss, len(indices), gradients

    def validation_step(self, windows: np.ndarray) -> None:
        ranks = torch.cat(self._map_shards(self.rank_validation_targets, windows))
        # Without a cutoff, every user contributes, so it is less noisy than nDCG@10.
        self.log("val_ndcg", (1 / torch.log2(ranks + 1.0)).mean(), batch_size=1)

    @torch.no_grad()
    def rank_validation_targets(self, indices: np.ndarray) -> torch.Tensor:
        """Return the ranks from 1 of these validation windows' targets, among the items not yet consumed."""
        sequences = self.sequences
        windows = sequences.validation_windows[indices]
        inputs, _ = pack_windows(sequences.tokens, windows, self.device)
        hidden, ranks = self.network(inputs, Dropout())[inputs.lags == 0], []
        for chunk in make_chunks(len(windows), self.chunk_rows):
            scores, target_rows = hidden[chunk] @ self.network.item_factors.T, windows[chunk, 1]
            rows, users = expand_ranges(sequences.validation_starts[indices[chunk]], target_rows)
            is_consumed = sequences.is_consumed[rows]
            scores[self._to_tensor(users[is_consumed]), self._to_tensor(sequences.tokens[rows[is_consumed]])] = -np.inf
            target_scores = scores.gather(1, self._to_tensor(sequences.tokens[target_rows, None]))
            ranks.append(1 + scores.gt_(target_scores).sum(dim=1))
        return torch.cat(ranks)

    def _map_shards[T](self, function: Callable[[np.ndarray], T], windows: np.ndarray) -> list[T]:
        """Call `function` on the indices of each shard: windows of similar length, with similar token counts."""
        lengths = windows[:, 1] - windows[:, 0]
        order = np.argsort(lengths, kind="stable")
        token_counts = np.cumsum(lengths[order])
        shard_count = -(-token_counts[-1] // self.shard_tokens)
        bounds = np.unique(np.searchsorted(token_counts, np.linspace(0, token_counts[-1], shard_count + 1), "right"))

        def run_shard(indices: np.ndarray) -> T:
            torch.set_num_threads(1)  # the setting is per thread
            return function(indices)

        shards = [order[start:stop] for start, stop in pairwise(bounds)]
        return parallel_map(run_shard, shards) if self.device.type == "cpu" else list(map(function, shards))

    def _to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)


@torch.no_grad()
def compute_cross_entropy(
    hidden: torch.Tensor, item_factors: torch.Tensor, targets: torch.Tensor, chunk_rows: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return the summed softmax loss of the logits `hidden @ item_factors.T`, and its gradients for both.

    Autograd would keep all logits, and pass over them several more times. Here a chunk stays in the cache.
    """
    hidden_gradient, item_gradient = torch.empty_like(hidden), torch.zeros_like(item_factors)
    target_probabilities = hidden.new_empty(len(hidden), 1)
    buffer = hidden.new_empty(min(chunk_rows, len(hidden)), len(item_factors))
    for chunk in make_chunks(len(hidden), chunk_rows):
        logits = torch.mm(hidden[chunk], item_factors.T, out=buffer[: chunk.stop - chunk.start])
        errors, columns = torch.softmax(logits, 1, out=logits), targets[chunk, None]
        target_probabilities[chunk] = errors.gather(1, columns)
        errors.scatter_(1, columns, target_probabilities[chunk] - 1)
        torch.mm(errors, item_factors, out=hidden_gradient[chunk])
        item_gradient.addmm_(errors.T, hidden[chunk])
    return -target_probabilities.clamp(min=1e-30).log().sum(), hidden_gradient, item_gradient
