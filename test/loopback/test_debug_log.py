# SPDX-License-Identifier: BSD-2-Clause
"""The debug log shows each change of state, with its cause."""

import re

from lab import wait_until
from support import Puppet, connect


def steps(daemon, kind):
    return re.findall(rf"{kind} .*: (\w+) -> (\w+), on (.+)", daemon.stderr)


def test_a_connection_can_be_followed_from_its_request_to_its_end(a, b):
    daemons = [host.daemon({"daemon.log_level": "debug"}) for host in (a, b)]
    caller, acceptor = connect(Puppet(a), Puppet(b).listen())
    caller.close()
    acceptor.expect("disconnected")

    for daemon in daemons:
        wait_until(lambda: len(steps(daemon, "connection")) >= 4, "the end in the log")
        seen = steps(daemon, "connection")
        assert [before for before, _, _ in seen[1:]] == [after for _, after, _ in seen[:-1]]
        assert "ready" in {after for _, after, _ in seen}
        assert steps(daemon, "peer")[0][0] == "calling"
    assert ("requesting", "moving", "OFFER") in steps(daemons[0], "connection")
