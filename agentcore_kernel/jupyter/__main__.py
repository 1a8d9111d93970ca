"""What the kernelspec runs."""

from ipykernel.kernelapp import IPKernelApp

from agentcore_kernel.jupyter.kernel import AgentCoreKernel

IPKernelApp.launch_instance(kernel_class=AgentCoreKernel)
