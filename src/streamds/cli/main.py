"""Argument parsing and exit codes."""

import argparse
import sys
from collections.abc import Sequence

import streamds
from streamds.cli import demo, profile
from streamds.core.errors import InputError

_FAILED = 1
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="streamds", description="A streaming data loader.")
    parser.add_argument("--version", action="version", version=f"streamds {streamds.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    demo.add_command(commands)
    profile.add_command(commands)
    options = parser.parse_args(arguments)
    try:
        return options.run(options)
    except (streamds.PipelineError, InputError, OSError) as error:
        print(f"streamds: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
