"""MLflow: the store, and the runs logged to it."""
