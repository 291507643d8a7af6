# SPDX-License-Identifier: BSD-2-Clause
# Usage: fuzz [SECONDS] [NAME]...: fuzz the parsers and the engine; by default all, for a minute

main() {
	local seconds=60

	if [[ ${1-} =~ ^[1-9][0-9]*$ ]]; then
		seconds=$1
		shift
	fi
	need build fuzz
	build_fuzzers "$@"
	fuzz "$seconds"
	summarise
}
