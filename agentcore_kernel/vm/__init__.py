"""One VM: its links, its record, its stop and its watchdog."""
