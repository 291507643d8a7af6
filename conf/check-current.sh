#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# Fails if the sample configuration or its man page differs from the table of settings.
set -eu

check() {
	# shellcheck disable=SC2094 # both only read the file
	conf/describe "$1" <"$2" | diff -u "$2" - && return
	echo "$2 is out of date: run 'make update-conf'" >&2
	exit 1
}

check sample "${srcdir:-.}/conf/qplinkd.conf"
check man "${srcdir:-.}/doc/man/qplinkd.conf.5.in"
