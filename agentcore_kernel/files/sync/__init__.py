"""Folders with two authors: `sync`, `pull` and `diff`. Start reading at plan.py."""
