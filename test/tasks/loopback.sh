# SPDX-License-Identifier: BSD-2-Clause
# Usage: loopback [PYTEST ARGUMENT]...: run end-to-end tests on model adapters, under ASan or --build=tsan

main() {
	need build loopback
	loopback_tests "$@"
	summarise
}
