# SPDX-License-Identifier: BSD-2-Clause
"""A job of the size that the benchmark times, here between two hosts."""

import pytest

from lab import together
from support import rows, wait_until_empty

RANKS = 64


@pytest.mark.time_limit(240)
def test_sixty_four_ranks_check_a_message_on_each_connection(a, b):
    together(a.daemon, b.daemon)
    hosts = [a, b] * (RANKS // 2)
    command = f"qplink mesh job --hosts {','.join(host.ip for host in hosts)} --timeout 180 --json"

    ranks = [host.start(f"{command} --rank {n}", user="alice") for n, host in enumerate(hosts)]

    for rank, process in enumerate(ranks):
        process.expect("mesh", rank=rank, connections=RANKS - 1, failed=0, timeout=180)
        assert process.wait() == 0
    for host in (a, b):
        wait_until_empty(host)
        assert rows(host, "failures") == []
