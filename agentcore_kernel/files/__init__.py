"""Copying files and folders to and from the VM."""
