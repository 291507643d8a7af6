# SPDX-License-Identifier: BSD-2-Clause
"""Joins the lab to pytest: fixtures, time limits, clean-up and the logs of failures."""

import os
import re
import signal
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from .errors import LabError
from .host import Host
from .pair import Pair, open_pair, systemd_pair
from .staging import build_folder

TIME_LIMIT = 90
MAX_FAILURES = 3
TAIL = 50
PAIR = pytest.StashKey[Pair]()
FAILED = pytest.StashKey[bool]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "systemd: boot this module's guests with systemd")
    config.addinivalue_line("markers", f"time_limit(seconds): instead of {TIME_LIMIT}")
    if not config.option.maxfail and not os.environ.get("CI"):
        config.option.maxfail = MAX_FAILURES


@pytest.fixture(scope="session")
def _session_pair(pytestconfig: pytest.Config) -> Iterator[Pair]:
    capture: Any = pytestconfig.pluginmanager.getplugin("capturemanager")
    with ExitStack() as stack:
        with capture.global_and_fixture_disabled():
            try:
                opened = stack.enter_context(open_pair())
            except LabError as error:
                pytest.exit(f"lab: {error}", returncode=1)
        yield opened


def _end_module(host: Host) -> None:
    with ExitStack() as stack:
        stack.callback(host.reset_if_changed)
        stack.callback(host.kill_strays)
        stack.callback(host.stop_kept_daemons)
        host.close_scope()


@pytest.fixture(scope="module")
def pair(request: pytest.FixtureRequest, _session_pair: Pair) -> Iterator[Pair]:
    """Both hosts. What a module's fixtures start on them ends with the module."""
    with ExitStack() as stack:
        hosts = _session_pair
        if request.node.get_closest_marker("systemd"):
            hosts = stack.enter_context(systemd_pair(instead_of=hosts))
        request.config.stash[PAIR] = hosts
        hosts.revive()
        for host in hosts:
            host.open_scope()
        yield hosts
        hosts.each(_end_module)


@pytest.fixture(scope="module")
def a(pair: Pair) -> Host:
    return pair.a


@pytest.fixture(scope="module")
def b(pair: Pair) -> Host:
    return pair.b


def _end_test(host: Host, failed: bool) -> None:
    with ExitStack() as stack:
        stack.callback(host.check_kernel)
        stack.callback(host.stop_kept_daemons if failed else host.check_kept_daemons)
        host.close_scope()


@pytest.fixture(autouse=True)
def _test_scope(request: pytest.FixtureRequest) -> Iterator[None]:
    """Runs after the module's fixtures and before the test's, so it tells their processes apart."""
    if "pair" not in request.fixturenames:
        yield
        return
    hosts: Pair = request.getfixturevalue("pair")
    hosts.revive()
    for host in hosts:
        host.open_scope()
    yield
    hosts.each(lambda host: _end_test(host, request.node.stash.get(FAILED, False)))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    marker = item.get_closest_marker("time_limit")
    seconds = marker.args[0] if marker else TIME_LIMIT
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"over its time limit of {seconds} s"))
    signal.setitimer(signal.ITIMER_REAL, seconds)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    hosts = item.config.stash.get(PAIR, None)
    if not hosts:
        return
    if report.failed:
        item.stash[FAILED] = True
    if item.stash.get(FAILED, False):
        lines = hosts.journal.lines()
        log = build_folder() / "lab-logs" / (re.sub(r"[^\w.=-]+", "_", item.nodeid)[-200:] + ".log")
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text("\n".join([*lines, ""]))
        if report.failed:
            tail = [line[:300] for line in lines[-TAIL:]]
            report.sections.append(("guests", "\n".join([*tail, f"The whole log: {log}"])))
    if report.when == "teardown":
        hosts.journal.clear()
