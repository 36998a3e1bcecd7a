"""Puts the package that `make test` builds on the path, also for child processes. Holds CI to no skips."""

import os
import signal
import sys

import pytest

pytest.register_assert_rewrite("tests.command", "tests.platforms.checks", "tests.platforms.installed")

from tests.command import OUTSIDE, PROGRAM  # noqa: E402

PACKAGES = str(PROGRAM.parent / "python")
sys.path.insert(0, PACKAGES)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGES, os.environ.get("PYTHONPATH")]))

# A shell starts a background job with Ctrl-C ignored, and then the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def refuse_skip(report):
    """In CI a skip is a failure, unless the test needs what no package gives: a private file or a network."""
    if os.environ.get("SPRAT_SKIP_NOTHING") and report.skipped and OUTSIDE not in report.longrepr[2]:
        report.outcome, report.longrepr = "failed", f"CI may skip nothing. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    return report if hasattr(report, "wasxfail") else refuse_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))
