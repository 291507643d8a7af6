#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Fedora, SUSE and Ubuntu build with link-time optimisation, which drops a function that only
# assembly names. A program that was linked against 1.0.0 would then not load.
set -euo pipefail

library=$(mktemp)
trap 'rm -f "$library"' EXIT
read -ra compile <<<"${COMPILE:?}"

"${compile[@]}" -O2 -flto -shared -fPIC -DPIC "${srcdir:?}/lib/conn/ending.c" -o "$library" \
	"-Wl,--undefined-version,--version-script=$srcdir/lib/qplink.map"

symbols=$(nm -D --defined-only --with-symbol-versions "$library")
for wanted in qplink_conn_close@QPLINK_1.0 qplink_conn_close@@QPLINK_1.1; do
	grep -q " $wanted$" <<<"$symbols" || { echo "FAIL: $wanted is missing" && exit 1; }
done
