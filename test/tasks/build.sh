# SPDX-License-Identifier: BSD-2-Clause
# Usage: build [KIND [TARGET]...]: build only; KIND is plain, asan, tsan or demo

main() {
	need build
	build "${@:-plain}"
}
