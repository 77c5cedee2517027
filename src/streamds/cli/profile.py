"""``streamds profile``: find what limits a script's or a saved pipeline's input."""

import argparse
import atexit
import os
import signal
import sys
import time
import traceback
import types
from pathlib import Path
from typing import Any

import streamds as ds
from streamds.cli.options import existing_file, positive_int
from streamds.profiler.merged import MergedReport, merge_profiles
from streamds.profiler.profile import FORMAT_KEY, Profile, refusing_damage
from streamds.profiler.report import SUBFOLDER, Report, write_report
from streamds.serialization.documents import read_document
from streamds.serialization.json_checks import within

DEFAULT_FOLDER = "streamds-profile"
_DEFAULT_SECONDS = 30


def add_command(commands: Any) -> None:
    summary = "say what limits the pipelines of a script, or a saved pipeline"
    parser = commands.add_parser("profile", help=summary, description=summary.capitalize() + ".")
    parser.add_argument(
        "--output", default=DEFAULT_FOLDER, metavar="FOLDER", help="default: %(default)s"
    )
    parser.add_argument(
        "--seconds",
        type=positive_int,
        help="a saved pipeline is read for one epoch, or at most this long "
        f"(default: {_DEFAULT_SECONDS}); no effect on a saved profile",
    )
    parser.add_argument(
        "target",
        type=_file_or_folder,
        metavar="FILE",
        help="a Python script, a pipeline's JSON, a saved profile to show again, or a folder with "
        "the profiles of several ranks to compare",
    )
    rest = parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    rest.required = False  # Or the error for a missing FILE would ask for these too.
    parser.set_defaults(run=run, usage_error=parser.error)


def run(options: argparse.Namespace) -> int:
    if os.path.isdir(options.target):
        if options.arguments or options.seconds is not None:
            options.usage_error("a folder of profiles takes no arguments and no --seconds")
        show(merge_profiles(options.target, os.path.join(options.output, SUBFOLDER)))
        return 0
    if not options.target.lower().endswith(".json"):
        if options.seconds is not None:
            options.usage_error("--seconds is for a saved pipeline; stop a script with Ctrl-C")
        return _profile_script(options)
    if options.arguments:
        options.usage_error("only a script takes arguments; options go before the file")
    with within(repr(options.target)):
        document = read_document(options.target)
    if isinstance(document, dict) and FORMAT_KEY in document:
        show(_report_again(document, options.output))
    else:
        show(_profile_pipeline(options))
    return 0


def show(report: Report | MergedReport) -> None:
    print(f"\n{report}\n\nReport: {report.html_path}")


def _report_again(document: dict[str, Any], output: str) -> Report:
    profile, folder = Profile.from_dict(document), os.path.join(output, SUBFOLDER)
    os.makedirs(folder, exist_ok=True)
    with refusing_damage():
        return write_report(profile, folder)


def _profile_pipeline(options: argparse.Namespace) -> Report:
    data = ds.deserialize(json_filepath=options.target)
    deadline = time.monotonic() + (options.seconds or _DEFAULT_SECONDS)
    with ds.Profiler(options.output) as profiler, iter(data) as rows:
        for _ in rows:
            if time.monotonic() > deadline:
                break
    return profiler.analyse()


def _file_or_folder(text: str) -> str:
    return text if os.path.isdir(text) else existing_file(text)


def _profile_script(options: argparse.Namespace) -> int:
    """Run it as ``python script.py`` would. The report follows once its threads have ended."""
    path, pid = os.path.abspath(options.target), os.getpid()
    script = types.ModuleType("__main__")
    script.__file__ = path
    sys.modules["__main__"] = script
    sys.argv = [options.target, *options.arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    profiler = ds.Profiler(options.output)
    atexit.register(lambda: show(profiler.analyse()) if os.getpid() == pid else None)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(script))
    except Exception:
        traceback.print_exc()
        return 1
    return 0
