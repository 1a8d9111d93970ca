"""The service: ARNs, signing, frames and one reconnecting link. Knows no bash."""
