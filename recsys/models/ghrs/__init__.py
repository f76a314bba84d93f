"""GHRS (Darban and Valipour 2022), one module for each of its steps."""
