"""An environment for each peer, with pinned versions, created when it is first needed."""

import importlib.metadata
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

DEFAULT_ROOT = Path(
    os.environ.get("STREAMDS_BENCH_ENVS", Path(__file__).parents[1] / ".venv-bench")
)
_NUMPY, _OPENCV = "numpy==2.4.6", "opencv-python-headless==5.1.0.95"

_AUDIO = ("soundfile==0.14.0", "soxr==1.2.0")


@dataclass(frozen=True)
class Library:
    title: str
    module: str
    pins: tuple[str, ...] = ()


PEERS = {
    "mindspore": Library("MindSpore", "mindspore.dataset", ("mindspore==2.10.0", "numpy==1.26.4")),
    "torch": Library(
        "DataLoader",
        "torch.utils.data",
        ("torch==2.14.1", "torchvision==0.29.1", _NUMPY, _OPENCV, *_AUDIO),
    ),
    "tensorflow": Library("tf.data", "tensorflow", ("tensorflow==2.22.0", _NUMPY)),
    "grain": Library("Grain", "grain", ("grain==0.2.19", _NUMPY, _OPENCV)),
    "spdl": Library("SPDL", "spdl.pipeline", ("spdl==0.8.0", _NUMPY, _OPENCV)),
}
# Those that only read files, and so have no part in the workloads.
READERS = {
    "datasets": Library(
        "Hugging Face", "datasets", ("datasets==5.2.0", "pyarrow==27.0.0", "pandas==3.1.2", _NUMPY)
    ),
}
LIBRARIES = {
    "streamds": Library("streamds", "streamds"),
    **PEERS,
    "loop": Library("Hand-written loop", "numpy"),
}


def add_option(parser):
    parser.add_argument(
        "--envs",
        type=Path,
        default=DEFAULT_ROOT,
        help="where the peers' environments go (default: $STREAMDS_BENCH_ENVS, or .venv-bench)",
    )


def python_for(library, root):
    """The interpreter that runs `library`. streamds and the loop use this one."""
    if library not in PEERS | READERS:
        return sys.executable
    home, pins = root.absolute() / library, (PEERS | READERS)[library].pins
    python = home / "bin" / "python"
    if not set(pins) <= _installed(home):
        print(f"Installing {' '.join(pins)} in {home}", file=sys.stderr)
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *pins], check=True)
    return str(python)


def _installed(home):
    folders = [str(folder) for folder in home.glob("lib/*/site-packages")]
    found = importlib.metadata.distributions(path=folders)
    return {f"{each.name.lower().replace('_', '-')}=={each.version}" for each in found}


def variables():
    """This process's, but with bytecode cached as it is for users."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
