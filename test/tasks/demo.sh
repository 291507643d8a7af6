# SPDX-License-Identifier: BSD-2-Clause
# Usage: demo [--guests]: connect two queue pairs, on this host's RDMA device or on two guests

# Prints the first InfiniBand or RoCE device with an active port. Others, such as iWARP's, have
# another node type and cannot be connected out of band.
active_device() {
	local port device nodes=(/dev/infiniband/uverbs*)

	((${#nodes[@]})) || return 1
	for port in /sys/class/infiniband/*/ports/*; do
		device=${port%/ports/*}
		if grep -qs ': CA$' "$device/node_type" && grep -qs ': ACTIVE$' "$port/state"; then
			echo "${device##*/}"
			return
		fi
	done
	return 1
}

build_product() {
	configure_build demo
	step "Building the daemon, the library and the command"
	quietly make_in demo product || die "the build failed"
}

main() {
	local device

	[[ $# == 0 || $* == --guests ]] || usage_error "demo takes no argument but --guests"
	QPLINK_BUILD=$(build_folder demo)
	export QPLINK_BUILD
	keep_log "$QPLINK_BUILD/demo.log"
	if (($# == 0)) && device=$(active_device); then
		need product rdma
		build_product
		step "Running on this host, which has the active RDMA device $device"
		run_in_lab -m demo here
	else
		need product boot
		build_product
		step "Running on two guests with Soft-RoCE"
		run_in_lab -m demo guests
	fi
}
