"""The status line and the terminal in a cell."""
