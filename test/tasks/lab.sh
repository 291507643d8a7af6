# SPDX-License-Identifier: BSD-2-Clause
# Usage: lab ARGUMENT...: use the guests by hand; see ./run lab --help

main() {
	need build guests
	build_for_guests plain
	run_in_lab -m lab "$@"
}
