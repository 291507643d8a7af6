# SPDX-License-Identifier: BSD-2-Clause
# Usage: scale [OPTION]...: connect many daemons all to all on model adapters, and say what each costs

main() {
	need build loopback
	build plain loopback-tools
	build_for_hosts plain
	run_in_lab test/bench/scale.py "$@"
}
