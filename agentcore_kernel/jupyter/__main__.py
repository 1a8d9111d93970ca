"""What the kernelspec runs."""

from agentcore_kernel.startup import lasting_imports

with lasting_imports():
    from ipykernel.kernelapp import IPKernelApp

    from agentcore_kernel.jupyter.kernel.kernel import AgentCoreKernel
    from agentcore_kernel.jupyter.kernel.old_kernelspecs import keep_bound_region

keep_bound_region()
IPKernelApp.launch_instance(kernel_class=AgentCoreKernel)

# At exit ipykernel closes IOPub first. If the control thread is still answering the shutdown
# request then, the process hangs or aborts.
if control := IPKernelApp.instance().control_thread:
    control.stop()
    control.join()
