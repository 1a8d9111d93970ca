import asyncio
import os
import signal
from contextlib import ExitStack, closing, suppress
from unittest import mock
from zlib import crc32

import pytest
from hypothesis import settings
from jupyter_client.connect import LocalPortCache

from agentcore_kernel import Shell, list_sessions, stop_session
from agentcore_kernel.base import loop
from agentcore_kernel.emulator.local import find_local
from support import IMAGES, eventually
from support.isolation import isolated_environment
from support.kernels import Kernel
from support.ports import unclaimed_port
from support.service import Service

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.register_profile("long", deadline=None, max_examples=5_000)
settings.load_profile("seeded")

SLOW = (
    "tests/browser/",
    "tests/test_soak",
    "tests/test_packaging",
    "tests/test_notebooks",
    "tests/shell/test_poor",
)


def pytest_addoption(parser):
    parser.addoption("--target", help="run only the behavioural tests, against this real ARN")
    parser.addoption("--every-image", action="store_true", help="run each test on every kind of VM")
    parser.addoption("--every-glob", action="store_true", help="run all of fsspec's many cases of globs")
    parser.addoption("--soak", type=int, default=45, help="how many cells the fault test runs")
    parser.addoption("--cells", type=int, default=15, help="how many cases are compared with a real program")


def pytest_generate_tests(metafunc):
    """A test that takes `image` runs on one that its name picks, and on the full one if that lacks tools."""
    if "image" not in metafunc.fixturenames:
        return
    full, *others = IMAGES
    option, marker = metafunc.config.getoption, metafunc.definition.get_closest_marker
    picked = others[crc32(metafunc.function.__name__.encode()) % len(others)]
    if option("--target"):
        images = [full]
    elif named := marker("images"):
        images = named.args
    elif option("--every-image") or marker("every_image"):
        images = IMAGES
    else:
        images = [picked] if picked.startswith("bash-") else [full, picked]
    metafunc.parametrize("image", images, indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--target"):
        items[:] = [
            item for item in items if "target" in item.fixturenames and "service" not in item.fixturenames
        ]
    if not config.getoption("--every-glob"):
        globs = [item for item in items if item.cls and "_glob_" in item.name]
        spared = set(globs) - set(globs[::10])
        items[:] = [item for item in items if item not in spared]
    items[:] = with_slow_ones_early(items)


def with_slow_ones_early(items):
    """They are spread out, since each worker takes a few tests in a row."""
    slow = [item for item in items if item.nodeid.startswith(SLOW)]
    rest = [item for item in items if not item.nodeid.startswith(SLOW)]
    for number, item in enumerate(slow):
        rest.insert(number * 20, item)
    return rest


@pytest.fixture(autouse=True)
def isolation(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LocalPortCache, "find_available_port", staticmethod(unclaimed_port))
    env = isolated_environment(tmp_path / ".state", keep_aws=bool(request.config.getoption("--target")))
    with mock.patch.dict(os.environ, env | {"AGENTCORE_RETRY_DELAYS": "0.05"}, clear=True):
        yield
        os.environ.update(env)
        # Some tests make the folder unusable.
        with suppress(FileExistsError, NotADirectoryError):
            if local := find_local():
                os.kill(local.pid, signal.SIGTERM)


@pytest.fixture
def service(isolation):
    with closing(Service()) as service:
        os.environ.update(service.emulator.environment())
        yield service


@pytest.fixture
def settle(service):
    """Waits until the links' thread has nothing left to do, so that nothing can dial later."""

    async def other_tasks():
        return asyncio.all_tasks() - {asyncio.current_task()}

    before = loop.submit(other_tasks()).result()
    return lambda: eventually(lambda: loop.submit(other_tasks()).result() <= before)


@pytest.fixture
def target(request):
    """Something to run cells on: the emulator, or the real thing."""
    if arn := request.config.getoption("--target"):
        os.environ["AGENTCORE_TARGET"] = arn
        yield
        for session in list_sessions():
            stop_session(session.session_id)
    else:
        request.getfixturevalue("service")
        yield


@pytest.fixture
def image(request, target, tmp_path):
    """A kind of VM. `.ci/test-tools` fetches what they need."""
    if IMAGES[request.param]:
        vars(request.getfixturevalue("service").behaviour).update(IMAGES[request.param])
    if request.param.startswith("user"):
        tmp_path.chmod(0o777)
        for folder in tmp_path.parents:
            if folder.name.startswith(("pytest-", "popen-")):
                folder.chmod(0o711)
    if request.param.endswith("no-journal"):
        os.environ["AGENTCORE_JOURNAL"] = "off"
    return request.param


@pytest.fixture
def shell(target):
    with Shell() as shell:
        yield shell


@pytest.fixture
def start_kernel(target):
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(closing(Kernel(*arguments, **options)))


@pytest.fixture
def kernel(start_kernel):
    return start_kernel()


@pytest.fixture
def python(start_kernel):
    kernel = start_kernel("python3")
    kernel.out("%load_ext agentcore_kernel")
    return kernel
