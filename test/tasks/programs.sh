# SPDX-License-Identifier: BSD-2-Clause
# Usage: programs [PYTEST ARGUMENT]...: run libfabric, Open MPI, pyverbs and others over the preload

# Debian 12 has no Valkey. To include it, set QPLINK_VALKEY to a source tree in which its RDMA
# module and tests/rdma/rdma-test are built.
main() {
	need build guests programs
	guest_tests test/vm/programs.py "$@"
	summarise
}
