"""Kernelspecs that the first release installed."""

import os


def keep_bound_region() -> None:
    """They bind a region by AWS_DEFAULT_REGION alone, which the server's AWS_REGION must not overrule."""
    bound = os.environ.get("AWS_DEFAULT_REGION")
    if not bound or os.environ.get("AWS_REGION", bound) == bound:
        return
    from jupyter_client.kernelspec import KernelSpecManager

    for found in KernelSpecManager().get_all_specs().values():
        argv, variables = found["spec"]["argv"], found["spec"].get("env", {})
        is_ours = any(word.startswith("agentcore_kernel") for word in argv)
        is_in_force = all(
            os.environ.get(name) == value.replace("$$", "$") for name, value in variables.items()
        )
        if is_ours and is_in_force and "AWS_DEFAULT_REGION" in variables:
            os.environ["AWS_REGION"] = bound
