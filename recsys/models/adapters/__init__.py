"""Adapters from other libraries' models to the `Model` interface. They require the `peers` extra."""
