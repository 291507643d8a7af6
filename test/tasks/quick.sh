# SPDX-License-Identifier: BSD-2-Clause
# Usage: quick: run the unit and the loopback tests, which need no guest

main() {
	(($# == 0)) || usage_error "quick takes no arguments: choose tests with 'unit' or 'loopback'"
	need build loopback
	unit_tests
	loopback_tests
	summarise
}
