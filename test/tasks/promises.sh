# SPDX-License-Identifier: BSD-2-Clause
# Usage: promises: time the news of a dead process or host, and the recovery from a restart

main() {
	(($# == 0)) || usage_error "promises takes no arguments"
	need build guests
	build_for_hosts plain
	run_in_lab promises.py
}
