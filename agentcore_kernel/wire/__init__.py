"""The service: ARNs, frames and one reconnecting link. Knows no bash."""
