# SPDX-License-Identifier: BSD-2-Clause
# Usage: bench [OPTION]...: time connection set-up against librdmacm, uDAPL and the bare verbs calls

main() {
	need build guests bench
	build_for_hosts plain
	run_in_lab test/bench/bench.py "$@"
}
