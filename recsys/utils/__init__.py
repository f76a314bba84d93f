"""Atomic I/O, the thread pool, progress bars and environment variables."""
