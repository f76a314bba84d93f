"""Fit and score a model on a fold, and test the differences between models."""
