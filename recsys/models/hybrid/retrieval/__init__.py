"""The selection score: how likely a user is to select an item."""
