"""Named data sets, downloads and `load_dataset`."""
