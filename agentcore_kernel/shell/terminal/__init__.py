"""A shell for a person to type in."""
