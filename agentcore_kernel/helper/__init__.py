"""The one extra shell on a VM, which acts beside the cells."""
