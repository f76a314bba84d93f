"""Files and DataFrames to typed columns, column roles and feature encoders."""
