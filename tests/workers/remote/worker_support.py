"""Starting and finding worker processes."""

import psutil
import pytest

from streamds.workers.remote import process_pool
from tests.support import eventually


def workers():
    return [
        each for each in psutil.Process().children() if "workers.remote.child" in _command(each)
    ]


def _command(process):
    try:
        return " ".join(process.cmdline()) or "workers.remote.child"  # A zombie has none.
    except psutil.Error:
        return ""


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    for crew in list(process_pool._lingering.values()):
        crew.end()
    eventually(lambda: not workers())


def in_processes(data, function, count=2, **options):
    return data.map(function, num_parallel_workers=count, executor="process", **options)
