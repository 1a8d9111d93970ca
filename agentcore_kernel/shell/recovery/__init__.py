"""Finding our place in a shell's output after a drop."""
