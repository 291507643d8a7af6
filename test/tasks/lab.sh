# SPDX-License-Identifier: BSD-2-Clause
# Usage: lab ARGUMENT...: use the guests by hand; see ./run lab --help

main() {
	need build guests
	# These run nothing in the guests, so they work while the build is broken.
	[[ ${1-} =~ ^(fetch|status|down|-h|--help|)$ ]] || build_for_hosts plain
	run_in_lab -m guests "$@"
}
