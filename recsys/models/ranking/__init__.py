"""Top-N models that score a request from its history: `ease`, `item-knn` and `two-stage`."""
