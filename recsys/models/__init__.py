"""The model base classes, the registry, and one package per model family."""
