"""Simple reference models."""
