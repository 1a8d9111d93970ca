"""What every layer shares. It knows no VM."""
