"""Everything that docs/benchmarks.md reports. Run `python -m benchmarks --help` in the repository root."""
