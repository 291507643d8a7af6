# SPDX-License-Identifier: BSD-2-Clause
"""Joins the lab to pytest: fixtures, time limits, clean-up and the logs of failures.

The hosts come from the fixture `_module_hosts`, of guests.plugin or of namespaces.plugin.
"""

import os
import re
import signal
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from .host import Host
from .pair import Pair
from .staging import build_folder

pytest.register_assert_rewrite("support")

TIME_LIMIT = 90
MAX_FAILURES = 3
TAIL = 50
PAIR = pytest.StashKey[Pair]()
FAILED = pytest.StashKey[bool]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "soft_roce: a loopback test that the guests run too")
    config.addinivalue_line("markers", "guests_only(why): the model lacks what this one needs")
    config.addinivalue_line("markers", "not_under_tsan(why): ThreadSanitizer cannot run it")
    config.addinivalue_line("markers", f"time_limit(seconds): instead of {TIME_LIMIT}")
    if not config.option.maxfail and not os.environ.get("CI"):
        config.option.maxfail = MAX_FAILURES


def _end_module(host: Host) -> None:
    with ExitStack() as stack:
        stack.callback(host.stop_kept_daemons)
        host.close_scope()


@pytest.fixture(scope="module")
def pair(request: pytest.FixtureRequest, _module_hosts: Pair) -> Iterator[Pair]:
    """Both hosts. What a module's fixtures start on them ends with the module."""
    request.config.stash[PAIR] = _module_hosts
    _module_hosts.revive()
    for host in _module_hosts:
        host.open_scope()
    yield _module_hosts
    _module_hosts.each(_end_module)


@pytest.fixture(scope="module")
def a(pair: Pair) -> Host:
    return pair.a


@pytest.fixture(scope="module")
def b(pair: Pair) -> Host:
    return pair.b


def _end_test(host: Host, failed: bool) -> None:
    with ExitStack() as stack:
        stack.callback(host.check_health)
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
            report.sections.append(("hosts", "\n".join([*tail, f"The whole log: {log}"])))
    if report.when == "teardown":
        hosts.journal.clear()
