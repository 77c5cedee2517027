"""Read one project's loaders, in a process whose path has the project as it is or as ported.

Usage: python -m tests.oracle.projects.run PROJECT, in a folder of its own.
"""

import importlib
import pickle
import socket
import sys
import traceback
from pathlib import Path

RESULTS = "results.pickle"


def refuse_the_network(event, arguments):
    is_connection = event == "socket.connect" and arguments[0].family != socket.AF_UNIX
    if is_connection or event == "socket.getaddrinfo":
        raise PermissionError("the projects must download nothing")


def summary(data):
    size = data.get_dataset_size()
    rows = data.create_dict_iterator(num_epochs=1, output_numpy=True)
    return {
        "library": type(data).__module__.partition(".")[0],
        "facts": [size, data.get_col_names(), data.get_batch_size(), data.get_repeat_count()],
        "rows": list(rows),
    }


def main(project):
    sys.addaudithook(refuse_the_network)
    results = {}
    for name, build in importlib.import_module(f"{__package__}.{project}_loaders").CASES.items():
        (folder := Path(name).absolute()).mkdir()
        try:
            results[name] = summary(build(folder))
        except Exception:
            results[name] = {"error": traceback.format_exc()}
    Path(RESULTS).write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1])
