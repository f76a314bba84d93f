"""Delimited text, workbooks, Parquet and DataFrames, each opened as a `Table`."""
