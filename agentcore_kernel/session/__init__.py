"""Settings in, a shell out: the one place that joins the layers below, and owns the loop thread."""
