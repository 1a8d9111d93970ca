"""The VM as an fsspec file system."""
