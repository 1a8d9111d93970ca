"""The magics for Python notebooks."""
