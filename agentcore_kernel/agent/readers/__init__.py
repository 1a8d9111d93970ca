"""A reader for each format of reply. Each knows its events by their shape, and does no I/O."""
