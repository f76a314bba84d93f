"""Cosine similarity between the rows of a matrix."""

import numpy as np
from scipy import sparse


def normalize_rows(matrix: sparse.sparray) -> sparse.csr_array:
    """Return the rows at unit length. An empty row stays empty."""
    norms = np.sqrt(matrix.power(2).sum(axis=1)).clip(1e-12)
    return sparse.csr_array(sparse.diags_array(1 / norms) @ matrix)


def compute_cosines(vectors: np.ndarray | sparse.sparray, rows: np.ndarray) -> np.ndarray:
    """Return the cosines of shape (len(rows), len(vectors)). That of a zero vector is 0."""
    if isinstance(vectors, np.ndarray):
        unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return unit_vectors[rows] @ unit_vectors.T
    unit_rows = normalize_rows(vectors)
    return (unit_rows[rows] @ unit_rows.T).toarray()
