"""The Jupyter server extension. Server configs may name this module."""

from agentcore_kernel.jupyter.server.routes import _load_jupyter_server_extension

__all__ = ["_load_jupyter_server_extension"]
