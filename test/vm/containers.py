# SPDX-License-Identifier: BSD-2-Clause
"""./run packages: builds the image, runs it as the DaemonSet says, and validates the manifest."""

import json
import os
import secrets
import socket
import ssl
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from http.client import HTTPSConnection
from itertools import count
from pathlib import Path
from typing import Any

import pytest
import yaml  # type: ignore[import]
from guests.release import run

from lab import CHECKOUT, Host, Pair, Process, wait_until

pytestmark = pytest.mark.time_limit(900)

Json = dict[str, Any]
Post = Callable[[str, Json], tuple[int, str]]

NAMESPACE, DAEMON_SET = yaml.safe_load_all(
    (CHECKOUT / "conf/kubernetes/daemonset.yaml").read_text()
)
POD = DAEMON_SET["spec"]["template"]["spec"]
MEMLOCK = 8 << 20
KEY_ID = "0000aaaa"

_numbers = count()


@dataclass
class Image:
    root: Path
    config: Json


@pytest.fixture(scope="module")
def image(source: Path) -> Image:
    """The base is made from Debian's packages, so that no image registry is needed."""
    store = source.parent / "images"
    buildah = ["buildah", f"--root={store}/root", f"--runroot={store}/run", "--storage-driver=vfs"]

    def tool(*words: object) -> str:
        return run(*buildah, *words, cwd=source).strip()

    store.mkdir()
    run("mmdebstrap", "--variant=apt", "bookworm", "base.tar", cwd=store)
    base = tool("from", "scratch")
    tool("add", base, store / "base.tar", "/")
    tool("commit", "--rm", base, "localhost/base")
    flags = "--isolation=chroot --pull-never --build-arg BASE=localhost/base"
    run("make", "image", f"IMAGE_BUILDER={' '.join(buildah)}", f"IMAGE_FLAGS={flags}", cwd=source)
    name = POD["containers"][0]["image"]
    config = json.loads(tool("inspect", "--type=image", name))["OCIv1"]["config"]
    return Image(Path(tool("mount", tool("from", "--pull-never", name))), config)


def start(host: Host, image: Image, pod: Json, container: Json) -> Process:
    """Stands in for the kubelet and the device plugin. It applies no seccomp profile or cgroup."""
    security = pod["securityContext"] | container["securityContext"]
    assert security["capabilities"]["drop"] == ["ALL"]
    kept = [f"CAP_{name}" for name in security["capabilities"].get("add", [])]
    folders = {
        volume["name"]: volume.get("hostPath", {}).get("path", f"/tmp/{volume['name']}")
        for volume in pod["volumes"]
    }
    binds = [("/sys", "/sys", True), ("/dev/infiniband", "/dev/infiniband", False)]
    for mount in container["volumeMounts"]:
        host.mkdir(folders[mount["name"]])
        binds.append((folders[mount["name"]], mount["mountPath"], mount.get("readOnly", False)))
    own = [
        kind for kind, key in (("network", "hostNetwork"), ("pid", "hostPID")) if not pod.get(key)
    ]
    config = {
        "ociVersion": "1.0.2",
        "root": {"path": f"/host{image.root}", "readonly": security["readOnlyRootFilesystem"]},
        "process": {
            "args": container.get("command", image.config["Entrypoint"]),
            "env": [
                "PATH=/usr/bin",
                *("{name}={value}".format(**v) for v in container.get("env", [])),
            ],
            "cwd": "/",
            "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"]},
            "capabilities": dict.fromkeys(("bounding", "permitted", "effective"), kept),
            "noNewPrivileges": not security["allowPrivilegeEscalation"],
            "rlimits": [{"type": "RLIMIT_MEMLOCK", "soft": MEMLOCK, "hard": MEMLOCK}],
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            *(
                {"source": path, "destination": to, "options": ["rbind", "ro" if fixed else "rw"]}
                for path, to, fixed in binds
            ),
        ],
        "linux": {"namespaces": [{"type": kind} for kind in ("mount", "ipc", *own)]},
    }
    name = f"container{next(_numbers)}"
    path = host.write(f"/tmp/{name}.json", json.dumps(config))
    crun = f"crun --root=/tmp/crun --cgroup-manager=disabled run --config={path} {name}"
    return host.start(crun, build=None)


def test_the_image_has_the_user_of_the_manifest_and_no_compiler(image: Image) -> None:
    user = "{runAsUser}:{runAsGroup}".format(**POD["securityContext"])

    assert image.config["User"] == user
    assert f"\nqplink:x:{user}:" in (image.root / "etc/passwd").read_text()
    assert not (image.root / "usr/bin/gcc").exists()


def test_pods_connect_through_the_daemons_of_the_manifest(image: Image, pair: Pair) -> None:
    (prepare,), (daemon,) = POD["initContainers"], POD["containers"]
    secret = next(volume["secret"] for volume in POD["volumes"] if volume["name"] == "key")

    def deploy(host: Host) -> None:
        # crun looks for this file system even when it makes no cgroup.
        host.run("mount -t cgroup2 none /sys/fs/cgroup", build=None)
        host.defer(lambda: host.run("umount /sys/fs/cgroup", build=None))
        host.sh("chown root:root /run/qplink; mkdir /tmp/key /tmp/settings", build=None)
        host.defer(lambda: host.run("chown qplink:qplink /run/qplink", build=None))
        key = f"qplink-keys 1\nkey {KEY_ID} {KEY_ID * 8}\n"
        path = host.write("/tmp/key/qplink.key", key, mode=secret["defaultMode"])
        host.run(f"chgrp {POD['securityContext']['fsGroup']} {path}", build=None)
        host.write("/tmp/settings/site.conf", "[network]\ntransport = ud\n")
        assert start(host, image, POD, prepare).wait() == 0
        process = start(host, image, POD, daemon)
        process.expect_line(f"authenticated with key {KEY_ID}")
        process.expect_line(f"ready on port {daemon['ports'][0]['containerPort']} ")
        for probe in ("readinessProbe", "livenessProbe"):
            assert start(host, image, POD, daemon | daemon[probe]["exec"]).wait() == 0

    def application(host: Host, command: str) -> Process:
        pod = POD | {"hostPID": False, "securityContext": {"runAsUser": 1000, "runAsGroup": 1000}}
        container = {"command": command.split(), "volumeMounts": prepare["volumeMounts"]}
        return start(host, image, pod, daemon | container)

    pair.each(deploy)
    application(pair.b, "qplink serve demo --json").expect("listening")
    ping = application(pair.a, f"qplink ping {pair.b.ip} demo --json")

    assert ping.expect("connected")["transport"] == "ud"
    assert ping.wait() == 0


def free_ports(wanted: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(wanted)]
        ports = [probe.getsockname()[1] for probe in held]
    return ports


@pytest.fixture
def post(tmp_path: Path) -> Iterator[Post]:
    """Creates objects in a cluster of our own on loopback, which has an API server and no node."""
    client, peer, port = free_ports(3)
    store, token = f"http://127.0.0.1:{client}", secrets.token_hex()
    (tmp_path / "tokens").write_text(f"{token},test,test,system:masters\n")
    run("openssl", "genrsa", "-out", "accounts.key", cwd=tmp_path)
    etcd = (
        f"etcd --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} "
        f"--listen-peer-urls=http://127.0.0.1:{peer}"
    )
    server = (
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. "
        "--token-auth-file=tokens --service-account-issuer=test "
        "--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key "
        # No controller runs, so nothing would create the namespace's default account.
        "--disable-admission-plugins=ServiceAccount"
    )

    def ask(method: str, path: str, body: Json | None = None) -> tuple[int, str]:
        trust = ssl.create_default_context(cafile=tmp_path / "apiserver.crt")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with closing(HTTPSConnection("127.0.0.1", port, context=trust, timeout=30)) as connection:
            connection.request(method, path, json.dumps(body) if body else None, headers)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def is_ready() -> bool:
        with suppress(OSError):
            return ask("GET", "/readyz")[0] == 200
        return False

    with ExitStack() as stack:
        for command in (etcd, server):
            env = {"PATH": os.environ["PATH"]}
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=tmp_path, env=env))
            stack.callback(process.kill)
        wait_until(is_ready, "the API server", timeout=120)
        yield lambda path, body: ask("POST", f"{path}?fieldValidation=Strict", body)


def test_an_api_server_takes_the_manifest_and_admits_its_pod(post: Post) -> None:
    inside = f"namespaces/{NAMESPACE['metadata']['name']}"
    pod = {"metadata": {"name": "qplinkd"}, "spec": POD}

    for path, body in (
        ("/api/v1/namespaces", NAMESPACE),
        (f"/apis/apps/v1/{inside}/daemonsets", DAEMON_SET),
        (f"/api/v1/{inside}/pods", pod),
    ):
        status, answer = post(path, body)
        assert status == 201, answer
    status, answer = post(f"/api/v1/{inside}/pods", pod | {"spec": POD | {"hostPid": True}})
    assert status == 400 and "unknown field" in answer
