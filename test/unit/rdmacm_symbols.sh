#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The preload replaces each call of the installed librdmacm under the same version, and exports
# nothing else.
set -euo pipefail

functions() {
	nm -D --defined-only --with-symbol-versions "$1" | awk '$2 == "T" { print $3 }'
}

readonly replaced='^r[a-z_]+@'
real=$(functions "$(pkg-config --variable=libdir librdmacm)/librdmacm.so" | grep -E "$replaced")
ours=$(functions lib/rdmacm/.libs/libqplink-rdmacm.so)

if grep -vxF "$ours" <<<"$real"; then
	echo "FAIL: the calls above would reach the real library"
	exit 1
fi
if grep -vE "$replaced" <<<"$ours"; then
	echo "FAIL: the functions above are exported, and could collide with a program's"
	exit 1
fi
