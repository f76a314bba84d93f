"""Splitters, which divide a data set's rows into training and test rows without reading a rating."""
