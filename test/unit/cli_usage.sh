#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The command line's usage errors, help, man page and completion. Needs no daemon.
set -u
source_tree=$(dirname "$0")/../..
qplink=$PWD/lib/cli/qplink
export QPLINK_SOCKET=$PWD/no-such.sock
result=0

fail() {
	echo "FAIL: $*"
	result=1
}

# expect STATUS TEXT ARGUMENT...
expect() {
	local output status

	output=$("$qplink" "${@:3}" 2>&1)
	status=$?
	[[ $status == "$1" && $output == *"$2"* ]] || fail "qplink ${*:3}: status $status: $output"
}

expect 2 'Commands:'
expect 2 "unknown command 'pong'" pong
expect 2 "unknown command 'a\x1bb'" $'a\eb'
expect 2 'ping needs HOST[:PORT] SERVICE' ping h
expect 2 "unexpected argument 'x'" status x
expect 2 "no option '--co'" ping h s --co 1
expect 2 '--count needs a value' ping h s --count
expect 2 "--quiet takes no value" serve s --quiet=no
expect 2 'tcp, ud, scm, ucm or cm' ping h s --transport udp
expect 2 '1 to 63 bytes, not 64' serve "$(printf %064d 0)"
for value in 256 -1 '' 1x 0x100 ' 1' 99999999999999999999; do
	expect 2 "--rd-in takes a whole number from 0 to 255, not '$value'" serve s --rd-in "$value"
done
for value in 17M 1G k 9223372036854775807k; do
	expect 2 '--size takes 0 to 16777216 bytes' ping h s --size "$value"
done
for value in 0 -1 nan inf 1e3 1.2.3 . 1x s 0ms 12d; do
	expect 2 '--timeout takes 0.001 to 1000000 seconds' ping h s --timeout "$value"
done
expect 1 no_daemon ping --size=16M --timeout .0001 --rd-in 255 -- h -s
for value in 5s 1m '1.5 min' 250MS 5; do
	expect 1 no_daemon ping h s --timeout "$value" --hold "$value" --interval "$value"
done
expect 1 no_daemon ping h s --transport TCP --type UC --size '1.5 KiB' --rd-in 0x10 --count 010
expect 1 '{"event":"failed","reason":"no_daemon"' metrics --json
expect 1 '{"event":"failed","reason":"no_daemon"' --json status

expect 2 'mesh needs --rank and --hosts' mesh job --rank 0
expect 2 'no host for rank 1' mesh job --rank 0 --hosts a,,b
expect 2 'only the ranks 0 to 1' mesh job --rank 2 --hosts 'a, b,'
expect 2 'only the ranks 0 to 3' mesh job --rank 4 --hosts $'a b\r\nc, d\n'
expect 2 'only tcp and ud' mesh job --rank 0 --hosts a,b --transport cm
expect 2 '1 to 63 bytes, not 0' mesh '' --rank 0 --hosts a,b

expect 2 'run needs PROGRAM' run
expect 127 'cannot run no-such-program' run no-such-program
expect 126 'cannot run /' run /
# A sanitizer's runtime cannot arrive by way of a preload.
if ! grep -q '^QPLINK_CFLAGS.*sanitize' Makefile; then
	expect 0 "$(pwd -P)/lib/rdmacm/.libs/libqplink-rdmacm.so" run printenv LD_PRELOAD
	expect 0 '--help -x' run echo --help -x
fi

manual=$(sed 's/\\-/-/g' "$source_tree/doc/man/qplink.1")
for command in $("$qplink" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p'); do
	expect 0 "Usage: qplink $command" "$command" --help
	[[ $manual == *".SS $command"* ]] || fail "the man page lacks $command"
	for option in $("$qplink" help "$command" | sed -n 's/^  \(--[a-z-]*\).*/\1/p'); do
		[[ $manual == *"$option"* ]] || fail "the man page lacks $option"
	done
done

# shellcheck source=/dev/null
source "$source_tree/conf/completion/qplink"

# completes LINE OFFERS
# shellcheck disable=SC2034 # the completion reads them
completes() {
	COMP_LINE=$1
	COMP_POINT=${#1}
	read -ra COMP_WORDS <<<"$1_"
	COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
	_qplink "$qplink" "${1##* }"
	[[ ${COMPREPLY[*]} == "$2" ]] || fail "'$1' completes to '${COMPREPLY[*]}'"
}

completes 'qplink pi' ping
completes 'qplink serve x --rd' '--rd-in --rd-out'
completes 'qplink bench --transport u' 'ud ucm'
completes 'qplink ping --count ' ''
completes 'qplink ping --count 3 host ' ''

exit "$result"
