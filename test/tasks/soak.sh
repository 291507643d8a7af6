# SPDX-License-Identifier: BSD-2-Clause
# Usage: soak [CYCLES [SEED]]: connect and disconnect 50,000 times with random kills, under ASan

main() {
	local cycles=${1-50000} seed=${2-$RANDOM}

	[[ $# -le 2 && $cycles =~ ^[1-9][0-9]*$ && $seed =~ ^[0-9]+$ ]] ||
		usage_error "soak takes a number of cycles and a seed"
	need build guests
	QPLINK_SOAK_CYCLES=$cycles QPLINK_SOAK_SEED=$seed guest_tests test_soak.py --capture=no
	summarise
}
