"""The kernel, the magics, the widgets and the server extension."""
