"""From a job's events to a cell's outputs."""
