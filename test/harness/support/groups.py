# SPDX-License-Identifier: BSD-2-Clause
"""Groups of QPs between two puppets."""

from typing import Any

from .puppet import Conn, Listener, Options, Puppet


def dial(
    client: Puppet, listener: Listener, qps: int, path: Options | None = None, **options: Any
) -> Conn:
    group = client.resolve(listener.host.ip, qps=qps, **(path or {})).create_qps()
    return group.connect(listener.service, **options)


def connect_group(
    client: Puppet, listener: Listener, qps: int, path: Options | None = None, **options: Any
) -> tuple[Conn, Conn]:
    caller = dial(client, listener, qps, path, **options)
    acceptor = listener.request().create_qps().accept()
    return caller.ready(), acceptor.ready()


def join(group: Conn, acceptor: Conn, **path: Any) -> tuple[Conn, Conn]:
    member = group.puppet.resolve(acceptor.puppet.host.ip, **path).create_qp()
    member.connect("ignored", join=group.id)
    theirs = Conn(acceptor.puppet, acceptor.puppet.expect("request")["conn"]).accept()
    return member.ready(), theirs.ready()
