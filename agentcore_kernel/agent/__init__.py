"""Prompting the agent: the request, the call, and making sense of the reply. It knows no shell."""
