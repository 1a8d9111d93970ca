"""`%agentcore`, the same in both kernels."""
