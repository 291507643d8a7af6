# SPDX-License-Identifier: BSD-2-Clause
# Usage: prepare: install and fetch all that lint and check need, and build

main() {
	local fetching

	(($# == 0)) || usage_error "prepare takes no arguments"
	need build format lint fuzz loopback guests
	(need_unpacked promtool && run_in_lab -m guests fetch) &
	fetching=$!
	trap wait EXIT
	build plain guest-files
	wait "$fetching"
}
