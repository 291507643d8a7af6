# SPDX-License-Identifier: BSD-2-Clause
# Usage: check: build with warnings as errors, and run every test

main() {
	(($# == 0)) || usage_error "check takes no arguments: choose tests with 'unit' or 'test'"
	need build fuzz loopback guests
	build plain guest-files
	unit_tests
	loopback_tests
	loopback_tests --build=tsan
	build_fuzzers
	fuzz 10
	guest_tests
	summarise
}
