# SPDX-License-Identifier: BSD-2-Clause
# Usage: sim [OPTION]...: simulate many hosts; by default new seeds for a minute

main() {
	need build
	configure_build plain
	make_in plain built-sources
	build plain test/sim/sim
	(($#)) || set -- --from "$(date +%s)000" --seconds 60
	exec "$(build_folder plain)/test/sim/sim" "$@"
}
