"""Predictions and top-N lists for the caller's ids and tables, from any model that implements `protocols`."""
