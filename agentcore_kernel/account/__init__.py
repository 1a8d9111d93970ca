"""Finding targets, and remembering and stopping sessions."""
