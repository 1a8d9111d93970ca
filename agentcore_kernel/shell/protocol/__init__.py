"""How a cell runs once: marks in, keys to type and events out. No I/O."""
