"""Closed-form and neighborhood scores of items, on plain arrays."""
