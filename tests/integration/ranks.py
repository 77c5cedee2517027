"""Real ranks under torchrun, on loopback."""

import json
import socket
import subprocess
import sys

import pytest

LOOPBACK = "127.0.0.1"


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def torchrun(ranks):
    pytest.importorskip("torch")
    options = f"""-m torch.distributed.run --nproc-per-node {ranks} --local-addr {LOOPBACK}
        --master-addr {LOOPBACK} --master-port {free_port()}""".split()
    return [sys.executable, *options]


def launch(ranks, *arguments):
    """The JSON lines that the script prints. One rank runs without torchrun."""
    command = torchrun(ranks)[: None if ranks > 1 else 1]
    done = subprocess.run([*command, *arguments], stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
