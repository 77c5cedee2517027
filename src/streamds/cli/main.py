"""Argument parsing and exit codes."""

import argparse
import os
import sys
from collections.abc import Sequence

import streamds
from streamds.cli import demo, profile
from streamds.core.errors import InputError

_FAILED = 1
# What a shell reports for a command that SIGINT or SIGPIPE has ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        try:
            options = _parser().parse_args(arguments)
            return options.run(options)
        finally:
            print(end="", flush=True)  # A closed pipe shows here, and not as Python exits.
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except (streamds.PipelineError, InputError, ImportError, OSError) as error:
        print(f"streamds: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="streamds", description="A streaming data loader.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    demo.add_command(commands)
    profile.add_command(commands)
    for each in (parser, *commands.choices.values()):
        each.add_argument("--version", action="version", version=f"streamds {streamds.__version__}")
    return parser


def _discard_output() -> None:
    """Python flushes both streams as it exits, and would complain of the pipe again."""
    with open(os.devnull, "wb") as nowhere:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            os.dup2(nowhere.fileno(), stream.fileno())
