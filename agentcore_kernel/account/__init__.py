"""Credentials and signing, finding targets, and remembering and stopping sessions."""
