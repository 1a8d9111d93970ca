"""Tab completion and help."""
