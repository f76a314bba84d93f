"""Neural models, and the link between a model and the Lightning trainer."""
