# SPDX-License-Identifier: BSD-2-Clause
# Usage: unit [NAME]...: run unit tests under ASan and UBSan

main() {
	need build
	unit_tests "$@"
	summarise
}
