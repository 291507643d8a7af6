# SPDX-License-Identifier: BSD-2-Clause
# Usage: test [PYTEST ARGUMENT]...: run end-to-end tests on two Soft-RoCE guests

main() {
	need build guests
	guest_tests "$@"
	summarise
}
