"""The cached stages. Each calls `recsys` and stores the result."""
