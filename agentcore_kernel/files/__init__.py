"""The VM's files: copying, syncing and single operations. Each is a chore, which is a process of our own."""
