"""The tasks that users run."""
