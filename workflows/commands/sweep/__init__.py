"""The `Sweep` command."""
