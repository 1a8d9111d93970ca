"""A TCP port of the VM, as a port on this machine."""
