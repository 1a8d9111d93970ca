"""Each verb once, and `Shell` and `AsyncShell` over them."""
