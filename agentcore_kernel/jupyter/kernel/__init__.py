"""The AgentCore Bash kernel."""
