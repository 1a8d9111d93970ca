"""What the kernelspec runs."""

from agentcore_kernel.base.startup import lasting_imports

with lasting_imports():
    from ipykernel.kernelapp import IPKernelApp

    from agentcore_kernel.jupyter.kernel.old_kernelspecs import keep_bound_region


class KernelApp(IPKernelApp):
    def init_io(self) -> None:
        # The sockets are bound by now. A client tries them only every 0.1 to 0.2 s, and can do so meanwhile.
        with lasting_imports():
            from agentcore_kernel.jupyter.kernel.kernel import AgentCoreKernel
        self.kernel_class = AgentCoreKernel
        super().init_io()  # type: ignore[no-untyped-call]


keep_bound_region()
KernelApp.launch_instance()

# At exit ipykernel closes IOPub first. If the control thread is still answering the shutdown
# request then, the process hangs or aborts.
if control := KernelApp.instance().control_thread:
    control.stop()
    control.join()
