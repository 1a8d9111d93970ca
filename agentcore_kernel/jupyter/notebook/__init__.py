"""One kernel's use of AgentCore."""
