# SPDX-License-Identifier: BSD-2-Clause
# How tasks report progress and failure. All of it goes to standard error.

step() {
	printf '[%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2
}

die() {
	printf 'run: %s\n' "$*" >&2
	exit 1
}

usage_error() {
	printf 'run: %s\n' "$*" >&2
	exit 2
}

# keep_log FILE: from now on `quietly` adds all output to FILE, and shows only the end of it.
keep_log() {
	task_log=$1
	mkdir -p "${task_log%/*}"
	: >"$task_log"
}

# Runs a command, and shows its output only if it fails.
quietly() {
	local output status=0

	output=$("$@" 2>&1) || status=1
	[[ -z ${task_log-} || -z $output ]] || printf '%s\n' "$output" >>"$task_log"
	((status)) || return 0
	if [[ -n ${task_log-} ]]; then
		tail -n 25 <<<"$output" >&2
		printf 'run: the whole log is in %s\n' "${task_log#"$PWD"/}" >&2
		return 1
	fi
	printf '%s\n' "$output" >&2
	return 1
}

# Copies make's output. On a terminal, each "CC file" line replaces the one before it.
show_progress() {
	local line erase=$'\r\e[K'

	if [[ ! -t 2 || ${TERM-dumb} == dumb ]]; then
		cat >&2
		return
	fi
	while IFS= read -r line; do
		if [[ $line =~ ^\ \ (CC|CCLD|AR|GEN)\  ]]; then
			printf '%s%s' "$erase" "$line"
		else
			printf '%s%s\n' "$erase" "$line"
		fi
	done >&2
	printf '%s' "$erase" >&2
}
