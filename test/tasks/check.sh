# SPDX-License-Identifier: BSD-2-Clause
# Usage: check: build with warnings as errors, and run every test

main() {
	(($# == 0)) || usage_error "check takes no arguments: choose tests with 'unit' or 'test'"
	need build guests
	build plain guest-files
	unit_tests
	guest_tests
	summarise
}
