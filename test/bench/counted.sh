#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Runs benchmarks inside a guest whose clock counts instructions.
#
#   counted.sh BUILD IP <RUNS
#
# Each line of RUNS is: NAME PROGRAM TRANSPORT CONNECTIONS WINDOW WARM FIRMWARE COUNT [SETTING].
# With a WINDOW of 0, CONNECTIONS is the number of ranks in a mesh.
# The output has a line "run NAME" for each, and then what its caller printed.
#
# That clock jumps to the next timer whenever the guest idles, as it does while it waits for the
# build machine. So everything is first copied to a root folder in memory, and nothing outside the
# guest takes part until the last run has ended.
set -euo pipefail

enter_memory() {
	local root=/run/counted provider files needed

	provider=$(echo /usr/lib/*/libibverbs/librxe-rdmav*.so)
	files=("$1"/bin/{qplinkd,qplink,bench-plain,bench-rdmacm} "$1/lib/slow-verbs.so" "$provider")
	files+=(/bin/{bash,sleep} /usr/bin/env)
	mapfile -t needed < <(ldd "${files[@]}" | awk '$2 == "=>" { print $3 }' | sort -u)
	mkdir -p $root/{ram,tmp,dev,proc,sys,lib64,etc/libibverbs.d}
	cp -L "${files[@]}" "${needed[@]}" "$0" $root/ram/
	cp -L /lib64/ld-linux-x86-64.so.2 $root/lib64/
	cp /etc/passwd /etc/group $root/etc/
	echo 'driver rxe' >$root/etc/libibverbs.d/rxe.driver
	cat >$root/tmp/runs
	mount -t tracefs tracefs /sys/kernel/tracing
	for folder in dev proc sys; do mount --rbind /$folder $root/$folder; done
	echo 0 >/sys/class/infiniband/rxe0/ports/1/hw_counters/lifespan
	LD_LIBRARY_PATH=/ram chroot $root /ram/env -i PATH=/ram LD_LIBRARY_PATH=/ram \
		bash "/ram/${0##*/}" --inside "$2" <$root/tmp/runs >$root/tmp/results
	cat $root/tmp/results
}

# start TEXT COMMAND...: runs the command in the background, and waits until it prints the text.
start() {
	local line output

	exec {output}< <(exec "${@:2}" 2>&1)
	pids+=($!)
	while read -r -u "$output" line; do
		[[ $line != *"$1"* ]] || return 0
	done
	echo "$2 ended early: $line" >&2
	return 1
}

# Each run has fresh daemons and a fresh server, so that none pays for destroying another's QPs.
run() (
	local name=$1 program=$2 transport=$3 count=$4 window=$5 warm=$6 firmware=$7 counts=$8
	local pids=() server client side

	trap '((!${#pids[@]})) || kill "${pids[@]}"; wait' EXIT
	((!warm)) || export BENCH_WARM=$count
	((!firmware)) || export LD_PRELOAD=/ram/slow-verbs.so
	case $program in
	librdmacm)
		server=(bench-rdmacm 17600) client=(bench-rdmacm 17600 "$ip" "$count" "$window")
		;;
	plain)
		server=(bench-plain "$window") client=(bench-plain "$window" "$transport" "$ip:17622" "$count")
		;;
	qplink)
		server=(qplink serve bench --quiet --json --warm "${BENCH_WARM-0}")
		client=(qplink bench "$ip:17622" bench --json --transport "$transport")
		client+=(--connections "$count" --window "$window" --warm "${BENCH_WARM-0}")
		;;
	esac
	if ((!window)); then
		((!warm)) || BENCH_WARM=$((count - 1))
		client=("${client[0]}" ranks "$ip" "$count")
		[[ $program == librdmacm ]] || client=(bench-plain ranks "$transport" "$ip" "$count")
	fi
	for side in 1 2; do
		export QPLINK_SOCKET=/tmp/$side.sock
		[[ $program == librdmacm ]] ||
			start ' ready on ' qplinkd -c /dev/null -o "network.port=1762$side" ${9:+-o "$9"}
	done
	((!window)) || start listening "${server[@]}"
	sleep 5
	((!counts)) || export BENCH_COUNT=1
	echo "run $name"
	QPLINK_SOCKET=/tmp/1.sock "${client[@]}"
)

if [[ $1 != --inside ]]; then
	enter_memory "$@"
	exit
fi
ip=$2
while read -ra words; do
	run "${words[@]}" </dev/null
	sleep 60
done
