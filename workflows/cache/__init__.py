"""The cache's keys, its paths, and the state of running commands."""
