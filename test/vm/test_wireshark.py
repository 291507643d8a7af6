# SPDX-License-Identifier: BSD-2-Clause
"""The Wireshark dissector, on the guests' traffic and on frames that are cut, split or damaged."""

import random
import re
import struct

import pytest
from captures import capture, datagram, dissect, stream, tshark, write
from lab import CHECKOUT, USERS
from support import Puppet, connect, rows
from support.groups import connect_group

FORMAT = (CHECKOUT / "doc/wire-format.md").read_text()
NATIVE = FORMAT.partition("## The native protocol")[2].partition("###")[0]
OPS = {name: number for number, name in re.findall(r"(?m)^\| (\d+) \| (\w+) \|", NATIVE)}
RELEASED = {
    name: bytes.fromhex(digits)
    for name, digits in re.findall(
        r"(?m)^(\S+) (\w+)$", (CHECKOUT / "test/unit/frozen/1.0.0/bytes.txt").read_text()
    )
}
FRAMES = {name: data for name, data in RELEASED.items() if re.match("native|refusal", name)}
FAULTS = {"malformed", "truncated", "unknown", "undecoded"}
KEY_ID = "0000aaaa"


def frames(packets, op=None, **wanted):
    """Each with its sender and its transport. In `wanted`, two underscores stand for a dot."""
    found = [
        frame
        | {"from": packet.fields["ip.src"], "by": "tcp" if "tcp.seq" in packet.fields else "ud"}
        for packet in packets
        for frame in packet.frames
        if op is None or frame.get("op") == OPS[op]
    ]
    wanted = {name.replace("__", "."): str(value) for name, value in wanted.items()}
    return [frame for frame in found if wanted.items() <= frame.items()]


def faults(packets):
    return {name for packet in packets for name in FAULTS & packet.fields.keys()}


def assert_has(frame, wanted):
    __tracebackhide__ = True
    assert {name: frame.get(name) for name in wanted} == {k: str(v) for k, v in wanted.items()}


def listed(host, qpn):
    return next(row for row in rows(host, "list") if row.get("qpn") == qpn)


def assert_handshake_matches(packets, transport, near, far, a, b):
    """`near` and `far` are the rows of `qplink list` for the caller and the acceptor."""
    req = frames(packets, "REQ", by=transport, offer__qpn=far["peer_qpn"])[0]
    rep = frames(packets, "REP", by=transport, dst__serial=req["src.serial"])[0]
    for frame, row, host in ((req, near, a), (rep, far, b)):
        assert row["transport"] == transport
        assert_has(frame, {"from": host.ip, "offer.gid": f"::ffff:{host.ip}"})
        assert_has(frame, {"offer.qpn": row["qpn"], "owner.pid": row["pid"], "src.uid": row["uid"]})
        assert 128 << int(frame["offer.mtu"]) == row["mtu"]
    assert_has(req, {"service": far["service"], "offer.rd_out": near["asked_rd_out"]})
    assert_has(rep, {"offer.rd_in": near["rd_out"], "offer.qpn": near["peer_qpn"]})
    assert frames(packets, "RTU", src__serial=req["src.serial"], dst__serial=rep["src.serial"])
    return req


def listed_connection(client, listener, **ask):
    ends = connect(client, listener, {"rd_out": 16, **ask}, {"rd_in": 4})
    return ends, [listed(end.puppet.host, end.qp.qpn) for end in ends]


def test_a_capture_agrees_with_the_daemons(pair, a, b, tmp_path):
    sizes, shown = {"tcp": 4000, "ud": 500}, {}
    with capture(a, b, tmp_path / "plain.pcap"):
        pair.each(lambda host: host.daemon())
        client, server = Puppet(a, "alice"), Puppet(b, "bob")
        listener = server.listen("blocks", max_qps=2)
        for client.transport, size in sizes.items():
            ends, shown[client.transport] = listed_connection(client, listener, data=b"Q" * size)
            ends[0].ping()
            ends[0].send_control(b"hi")
            assert ends[1].get_control() == b"hi"
            ends[0].disconnect()
            ends[1].expect("disconnected")
            refused = client.dial(listener)
            listener.request().reject(b"no")
            refused.expect("failed", reason="rejected")
        group, _ = connect_group(client, listener, 2, flow_label=0x12345)
        second = group.members[1].qp
        a.run(f"qplink doctor {b.ip}")

    packets = dissect(tmp_path / "plain.pcap")

    assert faults(packets) == set()
    for transport, size in sizes.items():
        req = assert_handshake_matches(packets, transport, *shown[transport], a, b)
        assert req["data"] == ":".join(["51"] * size)
        assert frames(packets, "CONTROL", by=transport, control__kind=2, control__data="68:69")
        assert frames(packets, "DREQ", by=transport, src__serial=req["src.serial"])
        assert frames(packets, "REJ", by=transport, reason=15, data="6e:6f", src__uid=USERS["bob"])
    assert any("tcp.reassembled.length" in packet.fields for packet in packets)
    member = frames(packets, "REQ", offer__qpn=second.qpn)[-1]
    assert_has(member, {"label.qp_index": 1, "label.qps": 2})
    assert int(member["extras.flow_label"], 16) == second.flow_label
    for host in pair:
        hello = frames(packets, "HELLO", by="tcp", hello__name=host.name)[0]
        assert_has(hello, {"from": host.ip, "hello.port": 7620, "features.control": 1})
        guid = host.read("/sys/class/infiniband/rxe0/node_guid").strip().replace(":", "")
        assert hello["hello.hardware"] == f"0x{guid}"
        ports = frames(packets, "PORTS", **{"from": host.ip})[0]
        assert f"::ffff:{host.ip}" in ports["ports.gid"].split(",")
        assert hello["hello.service_qpn"] in ports["ports.service_qpn"].split(",")
    assert frames(packets, "CHECK", check__from__gid=f"::ffff:{b.ip}", check__answers=1)
    assert frames(packets, "PROBE", probe__size=shown["ud"][0]["mtu"])


def test_with_a_key_the_stream_is_opaque_and_datagrams_are_not(pair, a, b, tmp_path):
    def keyed_daemon(host):
        key = f"qplink-keys 1\nkey {KEY_ID} {KEY_ID * 8}\n"
        path = host.write("/tmp/key", key, mode=0o600, user="qplink")
        return host.daemon({"security.key_file": path, "network.port": 7700})

    with capture(a, b, tmp_path / "keyed.pcap"):
        pair.each(keyed_daemon)
        _, shown = listed_connection(Puppet(a, transport="ud"), Puppet(b, "bob").listen())

    packets = dissect(tmp_path / "keyed.pcap", "-o", "qplink.port:7700")

    assert faults(packets) == set()
    req = assert_handshake_matches(packets, "ud", *shown, a, b)
    assert len(req["tag.mac"].split(":")) == 12
    records = frames(packets, by="tcp")
    assert_has(records[0], {"from": a.ip, "key_id": f"0x{KEY_ID}", "other_key_id": "0x00000000"})
    assert {record["tls.type"] for record in records} >= {"22", "23"}


def frame(op, body):
    return struct.pack("!HB", 3 + len(body), int(op)) + body


def extended(name, tail):
    return frame(FRAMES[name][2], FRAMES[name][3:] + tail)


def extension(kind, value):
    return struct.pack("!HH", kind, len(value)) + value


def decoded(tmp_path, *data):
    packets = dissect(write(tmp_path / "made.pcap", stream(data)))
    return [packet.frames[0] for packet in packets]


def test_the_released_frames_have_the_values_of_their_examples(tmp_path):
    found = dict(zip(FRAMES, decoded(tmp_path, *FRAMES.values()), strict=True))

    for name, fields in found.items():
        kind, detail = name.upper().split(".")[:2]
        assert fields["op"] == OPS[detail if kind == "NATIVE" else kind]
        assert not FAULTS & fields.keys(), name
    assert_has(found["native.hello"], {"hello.name": "host.example", "called.port": 0x1D10})
    assert_has(found["native.req"], {"offer.psn": 0x58595A, "offer.min_rd_out": 0x23})
    assert_has(found["native.req"], {"offer.sl": 0x0D, "timeout_ms": 0xA5A6A7A8})
    assert_has(found["native.dreq"], {"reason": 3, "cause": "cause", "dst.uid": 0x292A2B2C})
    assert_has(found["native.sync"], {"owner.pid": 0x393A3B3C, "your_owner.pid": 0x494A4B4C})
    assert_has(found["refusal.wrong_key"], {"refusal": 3, "other_key_id": "0xa5a6a7a8"})


def test_what_the_guests_do_not_send_and_what_later_releases_may(tmp_path):
    details = struct.pack("!IHH HH6B II III", 5, 0x8001, 0xFFFF, *range(1, 9), 9, 10, 11, 12, 13)

    rep, hello, listening, not_here, grown, unknown, version, short = decoded(
        tmp_path,
        extended("native.rep", extension(2, details)),
        extended("native.hello", extension(3, b"\0\0\0\4") + extension(4, b"\0\0\x80\1")),
        frame(OPS["LISTENING"], b"\0\4late"),
        frame(OPS["NOT_HERE"], FRAMES["native.rtu"][3:]),
        extended("native.req", extension(999, b"?") + extension(6, b"\0\0\0\1more") + b"\0"),
        frame(200, b"new"),
        frame(OPS["HELLO"], b"QPLK\7\7new"),
        extended("native.req", extension(6, b"\1")),
    )

    assert_has(rep, {"port_flags.needs_grh": 1, "port_flags.fixed_mtu": 0, "record.dlid": 1})
    assert_has(rep, {"record.traffic_class": 8, "ece.options": "0x0000000a", "extras.srq_num": 13})
    assert_has(hello, {"port_flags.lacks_ud": 1, "hello.service_pkey": "0x00008001"})
    assert_has(listening, {"service": "late"})
    assert_has(not_here, {"dst.serial": "0x2122232425262728"})
    assert_has(grown, {"extension": "999,6", "verify_called": 1})
    for fields in (grown, unknown, version):
        assert FAULTS & fields.keys() == {"unknown", "undecoded"}
    assert "malformed" in short


@pytest.mark.parametrize("size", [1, 50, 1000])
def test_a_stream_reads_the_same_however_it_is_split(tmp_path, size):
    data = b"".join(FRAMES.values())
    segments = [data[at : at + size] for at in range(0, len(data), size)]

    packets = dissect(write(tmp_path / "split.pcap", stream(segments)), "-2")

    assert faults(packets) == set()
    lengths = [int(fields["length"]) for fields in frames(packets)]
    assert lengths == [len(data) for data in FRAMES.values()]


def test_each_cut_is_reported_for_what_it_is(tmp_path):
    req, tagged = FRAMES["native.req"], RELEASED["datagram.tagged"]
    cases = []
    for kept in range(1, len(req)):
        whole = stream([req], source_port=20000 + kept)[0]
        cases.append(("truncated", (whole, len(whole) - len(req) + kept)))
        cases.append(
            ("malformed", stream([frame(req[2], req[3:kept])], source_port=kept + 30000)[0])
        )
    # A datagram that the capture has cut never gets past Wireshark's InfiniBand dissector.
    cases += [("malformed", datagram(tagged[:kept])) for kept in range(1, len(tagged) - 4)]

    packets = dissect(write(tmp_path / "cut.pcap", [packet for _, packet in cases]))

    assert [faults([packet]) for packet in packets] == [{kind} for kind, _ in cases]


def test_damaged_bytes_raise_no_lua_error(tmp_path):
    chance, packets = random.Random(1), []
    samples = [*FRAMES.values(), b"\x16\3\1\0\x14" + RELEASED["key_offer"]]
    for number in range(600):
        data = bytearray(chance.choice([chance.choice(samples), RELEASED["datagram.tagged"]]))
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 255, chance.randrange(256)])
        packet = chance.choice([datagram(data), *stream([data], source_port=20000 + number)])
        packets.append((packet, len(packet) - chance.choice([0, chance.randrange(len(data))])))

    assert faults(dissect(write(tmp_path / "damaged.pcap", packets))) == FAULTS


def test_it_takes_only_its_port_and_its_q_key(tmp_path):
    both = FRAMES["native.ping"] + FRAMES["native.rej"]
    packets = [*stream([both]), *stream([both], port=7700), datagram(FRAMES["refusal.fabric"])]
    path = write(tmp_path / "ports.pcap", [*packets, datagram(RELEASED["datagram.plain"], q_key=1)])

    def summaries(*options):
        columns = ["-T", "fields", "-e", "frame.number", "-e", "_ws.col.Info"]
        return tshark(path, "-Y", "qplink", *columns, *options).split()

    refusal = ["3", "REFUSAL", "fabric", "key=a1a2a3a4"]
    assert summaries() == ["1", "PING,", "REJ", "rejected", *refusal]
    assert summaries("-o", "qplink.port:7700") == ["2", "PING,", "REJ", "rejected", *refusal]
