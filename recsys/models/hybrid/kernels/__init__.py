"""The hybrid's numba kernels. They take plain arrays, so their cache does not depend on the data classes."""
