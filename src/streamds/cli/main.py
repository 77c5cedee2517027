"""Argument parsing and exit codes."""

import argparse
import sys
from collections.abc import Sequence

import streamds
from streamds.cli import demo

_FAILED = 1
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="streamds", description="A streaming data loader.")
    parser.add_argument("--version", action="version", version=f"streamds {streamds.__version__}")
    demo.add_command(parser.add_subparsers(title="commands", metavar="COMMAND", required=True))
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (streamds.PipelineError, OSError) as error:
        print(f"streamds: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0
