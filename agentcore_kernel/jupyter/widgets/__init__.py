"""The status line, the terminal in a cell, and background cells."""
