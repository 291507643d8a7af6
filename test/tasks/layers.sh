# SPDX-License-Identifier: BSD-2-Clause
# Usage: layers [PATH]...: check that each folder uses only the layers below it

main() {
	need build rdma
	find_sources "$@"
	check_layers "$@" || die "the layers are broken: test/tasks/lib/layers.txt has the rules"
	step "The layers hold"
}
