"""Running cells in a persistent bash."""
