"""The service on loopback, with real bash: the `local` target and the tests' server."""
