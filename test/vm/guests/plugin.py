# SPDX-License-Identifier: BSD-2-Clause
"""Runs on the guests the tests in test/vm, and those in test/loopback that are marked for it."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import pytest

from lab import CHECKOUT, LabError, Pair, together

from .guest import Guest
from .pair import GuestPair, open_pair, systemd_pair


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "systemd: boot this module's guests with systemd")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    loopback = CHECKOUT / "test/loopback"
    items[:] = [
        item
        for item in items
        if not item.path.is_relative_to(loopback)
        or item.get_closest_marker("soft_roce")
        or item.get_closest_marker("guests_only")
    ]


@pytest.fixture(scope="session")
def _session_pair(pytestconfig: pytest.Config) -> Iterator[GuestPair]:
    capture: Any = pytestconfig.pluginmanager.getplugin("capturemanager")
    with ExitStack() as stack:
        with capture.global_and_fixture_disabled():
            try:
                opened = stack.enter_context(open_pair())
            except LabError as error:
                pytest.exit(f"lab: {error}", returncode=1)
        yield opened


def _tidy(guest: Guest) -> None:
    guest.kill_strays()
    guest.reset_if_changed()


@pytest.fixture(scope="module")
def _module_hosts(request: pytest.FixtureRequest, _session_pair: GuestPair) -> Iterator[Pair]:
    with ExitStack() as stack:
        hosts = _session_pair
        if request.node.get_closest_marker("systemd"):
            hosts = stack.enter_context(systemd_pair(instead_of=hosts))
        yield hosts
        together(*(partial(_tidy, guest) for guest in hosts.guests))
