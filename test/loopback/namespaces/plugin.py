# SPDX-License-Identifier: BSD-2-Clause
"""Gives each module of tests a fresh pair of loopback hosts."""

from collections.abc import Iterator

import pytest

from lab import Pair

from .cluster import Cluster


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--build", choices=("plain", "asan", "tsan"), default="asan")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A test whose name ends in _asan or _tsan runs only on that build."""
    other_builds = tuple(f"_{kind}" for kind in ("asan", "tsan") if kind != config.option.build)
    items[:] = [
        item
        for item in items
        if not item.get_closest_marker("guests_only")
        and not (config.option.build == "tsan" and item.get_closest_marker("not_under_tsan"))
        and not item.name.partition("[")[0].endswith(other_builds)
    ]


@pytest.fixture(scope="module")
def _module_hosts(pytestconfig: pytest.Config) -> Iterator[Pair]:
    with Cluster(pytestconfig.option.build) as cluster:
        yield Pair(cluster.add_host(), cluster.add_host())
