"""What the kernelspec runs."""

from ipykernel.kernelapp import IPKernelApp

from agentcore_kernel.jupyter.kernel.kernel import AgentCoreKernel

IPKernelApp.launch_instance(kernel_class=AgentCoreKernel)

# At exit ipykernel closes IOPub first. If the control thread is still answering the shutdown
# request then, the process hangs or aborts.
if control := IPKernelApp.instance().control_thread:
    control.stop()
    control.join()
