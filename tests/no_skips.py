"""A plugin for ``make test-all``, where a missing library must fail rather than skip."""

import pytest

# What no package can supply.
EXCUSED = ("needs a CUDA GPU", "STREAMDS_TEST_DATA is not set", "moto checks no signatures")


def fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        path, line, reason = report.longrepr
        if not reason.endswith(EXCUSED):
            report.outcome = "failed"
            report.longrepr = f"{path}:{line}: {reason}\nNothing may be skipped in this run."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))
