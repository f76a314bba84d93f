"""Numerical routines and numba kernels that model families share."""
