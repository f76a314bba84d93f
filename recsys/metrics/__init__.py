"""The metrics that docs/metrics.md defines. `registry` lists them."""
