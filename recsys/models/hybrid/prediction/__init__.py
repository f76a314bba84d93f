"""The fitted hybrid: its posterior summary, rating prediction, fold-in and updates."""
