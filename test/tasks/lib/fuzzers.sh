# SPDX-License-Identifier: BSD-2-Clause
# Builds and runs the fuzzers. What they write goes to build/fuzz/NAME/.

# Inputs may be as long as the largest frame, but quick ones are tried more often.
readonly fuzz_options=(-max_len=8300 -entropic_scale_per_exec_time=1 -timeout=25)

fuzzers=()

# build_fuzzers [NAME]...: fills in fuzzers, with all of them if none is named.
build_fuzzers() {
	local name known targets=()

	configure_build plain
	# shellcheck disable=SC2016 # make expands it
	read -ra known <<<"$(make_value plain '$(FUZZ_NAMES)')"
	fuzzers=("${@:-${known[@]}}")
	for name in "${fuzzers[@]}"; do
		[[ " ${known[*]} " == *" $name "* ]] ||
			usage_error "there is no fuzzer '$name': choose among ${known[*]}"
		targets+=("test/fuzz/$name.fuzzer")
	done
	build plain "${targets[@]}"
}

# run_fuzzer NAME [LIBFUZZER ARGUMENT]...
run_fuzzer() {
	local work=build/fuzz/$1

	mkdir -p "$work/found"
	UBSAN_OPTIONS=${UBSAN_OPTIONS-print_stacktrace=1} "build/test/fuzz/$1.fuzzer" \
		"${fuzz_options[@]}" -artifact_prefix="$work/" "${@:2}" &>"$work/log"
}

# fuzz SECONDS: runs the fuzzers side by side. Each first replays its corpus, and counts as a test.
fuzz() {
	local name log
	local -A pids

	step "Fuzzing for $1 s: ${fuzzers[*]}"
	for name in "${fuzzers[@]}"; do
		run_fuzzer "$name" -max_total_time="$1" -print_final_stats=1 \
			"build/fuzz/$name/found" "test/fuzz/corpus/$name" &
		pids[$name]=$!
	done
	for name in "${fuzzers[@]}"; do
		log=build/fuzz/$name/log
		if wait "${pids[$name]}"; then
			((passed += 1))
			awk -v name="$name" '$2 == "DONE" {
				printf "%-10s %10d runs, %d edges\n", name, substr($1, 2), $4 }' "$log"
		else
			((failed += 1))
			grep -av '^#[0-9]' "$log" | tail -n 60 >&2
			echo "$name failed. To repeat it: build/test/fuzz/$name.fuzzer INPUT" >&2
		fi
	done
}
