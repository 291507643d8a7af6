# SPDX-License-Identifier: BSD-2-Clause
# Usage: bench [OPTION]...: time connection set-up against librdmacm, uDAPL and the bare verbs calls

main() {
	need build guests bench
	build_for_guests plain
	PYTHONPATH=$PWD/test/vm exec "$python" test/bench/bench.py "$@"
}
