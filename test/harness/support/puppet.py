# SPDX-License-Identifier: BSD-2-Clause
"""Drives programs/puppet, an application of libqplink, one step at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from json import dumps
from types import SimpleNamespace
from typing import Any

from lab import Event, Host

Options = Mapping[str, Any]

_seeds = count(1)


class Failure(Exception):
    """A call to the library has failed."""

    def __init__(self, reply: Event) -> None:
        self.errno: int = reply["errno"]
        self.reason: str = reply["reason"]
        self.message: str = reply["message"]
        super().__init__(f"{self.reason}: {self.message}")


class Puppet:
    """`transport` is the default of its connections; `open` goes to qplink_open().

    `within` is a command that runs it, such as nsenter.
    """

    def __init__(
        self,
        host: Host,
        user: str = "alice",
        *,
        transport: str = "default",
        open: Options | None = None,
        within: Sequence[str] = (),
        **options: Any,
    ) -> None:
        self.host = host
        self.transport = transport
        self.process = host.start([*within, "puppet"], user=user, **options)
        self.expect = self.process.expect
        self._calls = count()
        self.call("open", **(open or {}))

    def __repr__(self) -> str:
        return str(self.process)

    def begin(self, command: str, **args: Any) -> int:
        """Gives a command without waiting. Pass the result to `finish`."""
        number = next(self._calls)
        self.process.send(dumps({"do": command, "call": number, **args}, default=bytes.hex))
        return number

    def finish(self, number: int) -> Event:
        __tracebackhide__ = True
        reply = self.expect("reply", call=number)
        if "errno" in reply:
            raise Failure(reply)
        return reply

    def call(self, command: str, **args: Any) -> Event:
        __tracebackhide__ = True
        return self.finish(self.begin(command, **args))

    def listen(self, service: str | None = None, **options: Any) -> Listener:
        """Without a name, the daemon picks one."""
        return Listener(self, self.call("listen", service=service, **options))

    def serve(self, service: str | None = None, **options: Any) -> Listener:
        """Listens and accepts every request, with the options of `create_qp` and `accept`."""
        return self.listen(service, serve=True, **options)

    def resolve(self, host: str, **options: Any) -> Conn:
        options = {"transport": self.transport, **options}
        return Conn(self, self.call("resolve", host=host, **options)["conn"])

    def dial(self, listener: Listener, **options: Any) -> Conn:
        """Resolves, creates a QP and starts to connect."""
        return self.resolve(listener.host.ip).create_qp().connect(listener.service, **options)

    def start_many(self, host: str, service: str, count: int, **options: Any) -> None:
        """Takes `window`, and the options of `resolve`, `create_qp` and `connect`."""
        options = {"transport": self.transport, **options}
        self.call("connect_many", host=host, service=service, count=count, **options)

    def outcomes(self, timeout: float = 60) -> dict[str, int]:
        """Waits for the end of `start_many`, and counts "ready" and each reason."""
        return dict(self.expect("bulk", timeout=timeout)["outcomes"])

    def connect_many(self, listener: Listener, count: int, **options: Any) -> dict[str, int]:
        self.start_many(listener.host.ip, listener.service, count, **options)
        return self.outcomes()

    def start_traffic(self, pause_ms: int = 20) -> None:
        """Sweeps over the ready connections again and again, with a checked round trip on each."""
        self.call("traffic", pause_ms=pause_ms)

    def sweep(self, timeout: float = 60) -> Event:
        """Makes one last sweep. Counts all "sweeps", and rounds "answered" and "unanswered"."""
        self.call("traffic", stop=True)
        return self.expect("traffic", timeout=timeout)

    def totals(self, reset: bool = False) -> Counter[str]:
        """Counts events and reasons by name, "messages", "work_errors" and "flushed" QPs."""
        return Counter(self.call("totals", reset=reset)["totals"])

    @contextmanager
    def deaf(self) -> Iterator[None]:
        """Meanwhile it reads no events, and waits only on its CQs."""
        self.call("deaf", on=True)
        try:
            yield
        finally:
            self.call("deaf", on=False)

    def reset(self) -> None:
        """Closes all listeners and connections, and forgets what has happened."""
        self.call("close_listeners")
        self.call("close_all")
        self.totals(reset=True)
        self.process.skip_output()

    def close(self) -> None:
        """Closes everything in order, and exits."""
        self.process.close_stdin()
        if self.process.wait() != 0:
            raise self.process.unmet(f"ended with status {self.process.status}")

    def exit(self) -> None:
        """Exits without closing anything."""
        self.begin("exit")
        self.process.wait()

    def kill(self) -> None:
        self.process.kill()


class Listener:
    def __init__(self, puppet: Puppet, reply: Event) -> None:
        self.puppet = puppet
        self.host = puppet.host
        self.id: int = reply["listener"]
        self.service: str = reply["service"]

    def request(self) -> Conn:
        """Waits for the next request."""
        __tracebackhide__ = True
        return Conn(self.puppet, self.puppet.expect("request", listener=self.id)["conn"])

    def accepted(self) -> Conn:
        """Waits for the next connection of a listener with a pool."""
        __tracebackhide__ = True
        return Conn(self.puppet, self.puppet.expect("ready", listener=self.id)["conn"])

    def stop(self) -> None:
        self.puppet.call("stop_listener", listener=self.id)

    def close(self) -> None:
        self.puppet.call("close_listener", listener=self.id)


class Conn:
    """One end of a connection. Steps return it, so that they can be chained."""

    def __init__(self, puppet: Puppet, number: int) -> None:
        self.puppet = puppet
        self.id = number
        self.target: Event = {}
        self.members: list[Conn] = []

    def call(self, command: str, **args: Any) -> Event:
        __tracebackhide__ = True
        return self.puppet.call(command, conn=self.id, **args)

    def _step(self, command: str, **args: Any) -> Conn:
        __tracebackhide__ = True
        self.call(command, **args)
        return self

    def expect(self, event: str, **keys: Any) -> Event:
        """Waits for an event of the library, or for "received" or "flushed" from the CQ."""
        __tracebackhide__ = True
        return self.puppet.expect(event, conn=self.id, **keys)

    def ready(self) -> Conn:
        __tracebackhide__ = True
        self.expect("ready")
        return self

    def create_qp(self, **options: Any) -> Conn:
        """Takes qp="own" or "manual", type="uc", `receives` to post, and bytes of `memory`."""
        reply = self.call("create_qp", **options)
        self.target = {key: reply[key] for key in ("address", "rkey")}
        return self

    def connect(self, service: str, **options: Any) -> Conn:
        """Takes the fields of qplink_conn_options, `no_flush`, `wait` and `blocking`."""
        return self._step("handshake", service=service, **options)

    def accept(self, **options: Any) -> Conn:
        """Like `connect`, but creates a QP first if there is none."""
        if not self.target and not self.members:
            self.create_qp()
        return self._step("handshake", **options)

    def member(self, index: int) -> Conn:
        return Conn(self.puppet, self.call("member", index=index)["member"])

    def create_qps(self, **options: Any) -> Conn:
        """Gives each member of a group its QP, and keeps them in `members`."""
        self.members = [self.member(index).create_qp(**options) for index in range(self.info.qps)]
        return self

    def reject(self, data: bytes = b"") -> Conn:
        return self._step("reject", data=data)

    def move(self) -> Conn:
        """Waits until a manual connection may apply RTR and RTS, and does so."""
        self.expect("move")
        return self._step("move")

    def confirm(self) -> Conn:
        return self._step("confirm")

    def notify(self) -> Conn:
        return self._step("notify")

    def disconnect(self) -> Conn:
        return self._step("disconnect")

    def send_control(self, data: bytes) -> Conn:
        return self._step("send_control", data=data)

    def get_control(self, **options: Any) -> bytes:
        """Waits for the next control message."""
        return bytes.fromhex(self.call("get_control", **options)["data"])

    def finish(self, **options: Any) -> Conn:
        """Takes `data`, `timeout_ms` and `blocking`."""
        return self._step("finish", **options)

    def close(self) -> bool:
        """Returns whether a transition is in flight, so that "released" will follow."""
        return bool(self.call("close")["in_flight"])

    @property
    def info(self) -> SimpleNamespace:
        """What qplink_get_info() says now."""
        reply = self.call("info")
        return SimpleNamespace(**{**reply, "data": bytes.fromhex(reply["data"])})

    @property
    def qp(self) -> SimpleNamespace:
        """What ibv_query_qp() says now, with `mtu` in bytes, and the device's depth limits."""
        return SimpleNamespace(**self.call("query_qp"))

    def ping(self) -> None:
        """SENDs a checked message, and waits for the one that the peer's puppet sends back."""
        __tracebackhide__ = True
        self.call("send", ping=True)
        self.expect("received")

    def rdma(self, op: str, peer: Conn, **args: Any) -> str:
        """Returns the status of one work request on the peer's memory."""
        self.call("rdma", op=op, **peer.target, **args)
        return str(self.expect("completed")["status"])

    def check_write(self, peer: Conn) -> None:
        seed = next(_seeds)
        self.call("memory", area="workspace", seed=seed, fill=True)
        assert self.rdma("write", peer) == "success"
        # On UC only a later message shows that the WRITE has landed.
        self.call("send")
        peer.expect("received")
        assert peer.call("memory", seed=seed)["matches"]

    def check_read(self, peer: Conn) -> None:
        seed = next(_seeds)
        peer.call("memory", seed=seed, fill=True)
        assert self.rdma("read", peer) == "success"
        assert self.call("memory", area="workspace", seed=seed)["matches"]

    def check_atomics(self, peer: Conn) -> None:
        before = peer.call("memory")["word"]
        assert self.rdma("compare_swap", peer, operand=before, swap=40) == "success"
        assert self.call("memory", area="workspace")["word"] == before
        assert self.rdma("fetch_add", peer, operand=2) == "success"
        assert self.call("memory", area="workspace")["word"] == 40
        assert peer.call("memory")["word"] == 42


def connect(
    client: Puppet,
    listener: Listener,
    ask: Options | None = None,
    grant: Options | None = None,
    *,
    address: str | None = None,
    **qp: Any,
) -> tuple[Conn, Conn]:
    """Returns both ends, ready. `ask` goes to connect, `grant` to accept, the rest to both QPs."""
    __tracebackhide__ = True
    caller = client.resolve(address or listener.host.ip).create_qp(**qp)
    caller.connect(listener.service, **(ask or {}))
    acceptor = listener.request().create_qp(**qp).accept(**(grant or {}))
    return caller.ready(), acceptor.ready()


def fails(conn: Conn, reason: str, *words: str) -> None:
    """The attempt fails, its sentence has the words, and its receives come back."""
    message = conn.expect("failed", reason=reason)["message"]
    assert [word for word in words if word not in message] == [], message
    conn.expect("flushed")
