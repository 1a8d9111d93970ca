"""One VM and everything that we hold on it. This joins the layers below, and owns the loop thread."""
