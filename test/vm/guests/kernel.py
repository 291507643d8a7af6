# SPDX-License-Identifier: BSD-2-Clause
"""Fetches the distribution's kernel, without installing it, and builds the guests' initramfs."""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lab import CHECKOUT, LabError


GUEST_FILES = Path(__file__).parent / "boot"
AGENT = CHECKOUT / "test/harness/lab/agent.c"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qplink-lab"
METAPACKAGES = ("linux-image-6.12-amd64", "linux-image-amd64", "linux-image-generic")
BOOT_MODULES = "virtio_pci virtio_console virtio_net 9pnet_virtio 9p overlay rdma_rxe rdma_ucm"
DECOMPRESSORS = {".xz": ["xz", "-dc"], ".zst": ["zstd", "-dc"], ".ko": ["cat"]}
# Ubuntu keeps rdma_rxe in linux-modules-extra-VERSION.
KERNEL_PART = re.compile(r"^\s*Depends: (linux-(?:image|binary|modules(?:-extra)?)-\d\S+)", re.M)


@dataclass(frozen=True)
class Image:
    """What a guest boots. The initramfs is named after its contents."""

    kernel: Path
    initramfs: Path


def tool(*argv: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    """Runs a program on the build machine and returns its output."""
    env = {**os.environ, "LC_ALL": "C", "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    try:
        done = subprocess.run(argv, cwd=cwd, env=env, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise LabError(f"{argv[0]} is not installed; ./run check installs it") from None
    if done.returncode:
        raise LabError(f"{' '.join(map(str, argv))} failed:\n{done.stderr.decode()}")
    return done.stdout


def _parts(package: str, apt: list[str]) -> set[str]:
    """The packages that hold the image and modules for which `package` stands."""
    parts = set(KERNEL_PART.findall(tool("apt-cache", *apt, "depends", package).decode()))
    if re.match(r"linux-image-\d+\.\d+\.\d", package):
        parts.add(package)
    return parts.union(*(_parts(part, apt) for part in parts - {package}))


def _unpack(package: str, target: Path, apt: list[str]) -> None:
    parts = _parts(package, apt)
    if not parts:
        raise LabError("apt knows no such kernel")
    print(f"lab: fetching {' '.join(sorted(parts))}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        root = Path(scratch, "root")
        tool("apt-get", *apt, "-qq", "download", *parts, cwd=Path(scratch))
        for archive in Path(scratch).glob("*.deb"):
            tool("dpkg", "-x", archive, root)
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        if not any(root.glob("lib/modules/*/kernel/drivers/infiniband/sw/rxe/rdma_rxe.ko*")):
            raise LabError("it has no Soft-RoCE (rdma_rxe)")
        tool("depmod", "-b", root, _version(root))
        root.rename(target)


def _version(root: Path) -> str:
    return next((root / "lib/modules").iterdir()).name


def _apt_options() -> Iterator[list[str]]:
    """First the machine's package lists; then, as those may be empty or stale, fresh ones."""
    yield []
    with tempfile.TemporaryDirectory(dir=CACHE) as lists:
        Path(lists, "partial").mkdir()
        options = ["-o", f"Dir::State::lists={lists}", "-o", f"Dir::Cache={lists}"]
        tool("apt-get", *options, "-qq", "update")
        yield options


def _find_kernel() -> Path:
    chosen = os.environ.get("QPLINK_LAB_KERNEL")
    packages = [chosen] if chosen else METAPACKAGES
    for package in packages:
        if (CACHE / package).exists():
            return CACHE / package
    problems = {}
    for apt in _apt_options():
        for package in packages:
            try:
                _unpack(package, CACHE / package, apt)
                return CACHE / package
            except LabError as error:
                problems[package] = f"{package}: {error}"
    raise LabError("\n".join(["no kernel for the guests (QPLINK_LAB_KERNEL)", *problems.values()]))


def _copy_boot_modules(root: Path, target: Path) -> None:
    wanted = BOOT_MODULES.split()
    # Before Linux 6.15, rdma_rxe asks the crypto layer for this at run time.
    wanted += ["crc32_generic" for _ in root.glob("lib/modules/*/kernel/crypto/crc32_generic.ko*")]
    plan = tool("modprobe", "-d", root, "-S", _version(root), "-a", "--show-depends", *wanted)
    modules = dict.fromkeys(re.findall(r"^insmod (\S+)", plan.decode(), re.M))
    for index, module in enumerate(map(Path, modules)):
        code = tool(*DECOMPRESSORS[module.suffix], module)
        (target / f"{index:02}-{module.name.split('.')[0]}.ko").write_bytes(code)


def _build_initramfs(root: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        tree = Path(scratch, "tree")
        for folder in ("bin", "modules", "lab"):
            (tree / folder).mkdir(parents=True)
        _copy_boot_modules(root, tree / "modules")
        (tree / "bin/busybox").write_bytes(tool("cat", "/bin/busybox"))
        (tree / "bin/busybox").chmod(0o755)
        shutil.copy(GUEST_FILES / "init.sh", tree / "init")
        (tree / "init").chmod(0o755)
        (tree / "lab/modules").symlink_to(f"/host{root}/lib/modules")
        tool("cc", "-O2", "-static", "-o", tree / "lab/agent", AGENT)
        names = tool("find", ".", cwd=tree)
        archive = Path(scratch, "cpio")
        archive.write_bytes(tool("cpio", "-o", "-H", "newc", "-R", "0:0", cwd=tree, stdin=names))
        archive.rename(target)


def prepare() -> Image:
    """Returns the image to boot, building whatever the cache lacks."""
    if platform.machine() != "x86_64":
        raise LabError("the guests run this machine's programs, so it must be x86-64")
    CACHE.mkdir(parents=True, exist_ok=True)
    sources = b"".join(path.read_bytes() for path in (GUEST_FILES / "init.sh", AGENT))
    digest = hashlib.sha256(sources + BOOT_MODULES.encode()).hexdigest()[:16]
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        root = _find_kernel()
        initramfs = root / f"initramfs-{digest}"
        if not initramfs.exists():
            _build_initramfs(root, initramfs)
    return Image(next(root.glob("boot/vmlinuz-*")), initramfs)
