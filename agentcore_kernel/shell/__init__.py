"""Cells over a byte stream. Knows no Jupyter."""
