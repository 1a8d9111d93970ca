"""What Python programs use. The package's top level has the public names."""
