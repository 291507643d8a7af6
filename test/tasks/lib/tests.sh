# SPDX-License-Identifier: BSD-2-Clause
# Runs the unit tests and the end-to-end tests, and counts their results.

# The system's Python, since that is where the distribution installs pytest.
readonly python=/usr/bin/python3
readonly lab_path=$PWD/test/harness:$PWD/test/vm:$PWD/test/loopback
readonly lab_pytest=(env "PYTHONPATH=$lab_path" "$python" -m pytest -p lab.plugin -p support.fixtures)

passed=0
failed=0

# Adds one test program's cmocka cases to the counts. Any other program counts as one test.
count_program() {
	local log=$1.log started good

	if [[ ! -e $log ]]; then
		((failed += 1))
		return
	fi
	started=$(grep -ac '^\[ RUN      \]' "$log" || true)
	good=$(grep -ac '^\[       OK \]' "$log" || true)
	if grep -qx ':global-test-result: PASS' "$1.trs"; then
		((passed += started ? good : 1, 1))
	else
		((passed += good, failed += started > good ? started - good : 1))
	fi
}

# unit_tests [WORD]...: runs `make check` under ASan and UBSan, or the tests whose names hold a WORD
unit_tests() {
	local folder tests test word before=$failed status=0

	folder=$(build_folder asan)
	configure_build asan
	# shellcheck disable=SC2016 # make expands it
	read -ra tests <<<"$(make_value asan '$(TESTS)')"
	if (($#)); then
		for word; do
			[[ ${tests[*]} == *"$word"* ]] ||
				usage_error "no test has '$word' in its name. There are: ${tests[*]}"
		done
		mapfile -t tests < <(printf '%s\n' "${tests[@]}" | grep -F "${@/#/-e}")
	fi
	# A test program is a target of its own, but a script may run any program.
	if (($#)) && [[ ${tests[*]} != *.* ]]; then
		make_in asan built-sources
		build asan "${tests[@]}"
	else
		build asan check-programs
	fi

	step "Running the unit tests under ASan and UBSan"
	UBSAN_OPTIONS=${UBSAN_OPTIONS-print_stacktrace=1} VERBOSE=1 \
		make_in asan check-TESTS TESTS="${tests[*]}" check_PROGRAMS= || status=$?
	for test in "${tests[@]}"; do
		count_program "$folder/${test%.test}"
	done
	((status == 0 || failed > before)) || ((failed += 1))
}

# Builds what the hosts run, and names the folder to the harness.
build_for_hosts() {
	local variable=QPLINK_BUILD

	[[ $1 == plain ]] || variable+=_${1^^}
	build "$1" guest-files
	export "$variable=$(build_folder "$1")"
}

# Adds the tests of a JUnit report to the counts.
count_report() {
	local good bad

	[[ -e $1 ]] || return 0
	read -r good bad < <("$python" test/tasks/lib/count.py "$1")
	((passed += good, failed += bad, 1))
}

# choose_tests FOLDERS [PYTEST ARGUMENT]...: sets `chosen` to the arguments, in which a bare file
# name has got its folder. If none names a file, the folders follow.
choose_tests() {
	local folders argument folder everything

	read -ra folders <<<"$1"
	everything=("${folders[@]}")
	chosen=()
	for argument in "${@:2}"; do
		for folder in "${folders[@]}"; do
			[[ ! -f $folder/${argument%%::*} ]] || argument=$folder/$argument
		done
		[[ ${argument#./} != test/* && $argument != "$PWD"/test/* ]] || everything=()
		chosen+=("$argument")
	done
	chosen+=("${everything[@]}")
}

# run_pytest REPORT COMMAND...: runs the tests, and adds them to the counts.
run_pytest() {
	local report before=$failed status=0

	report=$(build_folder plain)/junit-$1.xml
	rm -f "$report"
	"${@:2}" --junitxml="$report" || status=$?
	count_report "$report"
	((status == 0 || failed > before)) || ((failed += 1))
}

# guest_tests [PYTEST ARGUMENT]...: a sanitizer build is made only if a chosen test, one of its
# parameters or one of its fixtures has the word asan or tsan in its name.
guest_tests() {
	local pytest=("${lab_pytest[@]}" -p guests.plugin -p guests.release) chosen plan kind

	choose_tests "test/vm test/loopback" "$@"
	build_for_hosts plain
	# What is wrong with the arguments, the real run will say.
	plan=$("${pytest[@]}" "${chosen[@]}" --setup-plan 2>&1 || true)
	[[ $plan != *promtool* ]] || need_unpacked promtool
	for kind in asan tsan; do
		[[ ! $plan =~ [^[:alpha:]]${kind}[^[:alpha:]] ]] || build_for_hosts "$kind"
	done
	step "Running the end-to-end tests on the guests"
	run_pytest guests "${pytest[@]}" "${chosen[@]}"
}

# loopback_tests [PYTEST ARGUMENT]...: several modules run at once, since they mostly wait.
loopback_tests() {
	local pytest=("${lab_pytest[@]}" -p namespaces.plugin) chosen kind=asan

	[[ ! " $* " =~ \ --build[=\ ](plain|tsan)\  ]] || kind=${BASH_REMATCH[1]}
	(($# > 1)) || [[ ${1---build} != --build* ]] ||
		pytest+=(--numprocesses="$((3 * $(nproc)))" --dist=loadfile)
	choose_tests test/loopback "$@"
	need_unpacked promtool
	build plain loopback-tools
	build_for_hosts plain # a few tests need its allocator or its speed
	[[ $kind == plain ]] || build_for_hosts "$kind"
	step "Running the loopback tests on the $kind build"
	run_pytest "loopback-$kind" "${pytest[@]}" "${chosen[@]}"
}

# Prints the counts. Succeeds only if tests ran and all passed.
summarise() {
	echo "$passed passed, $failed failed"
	((passed > 0 && failed == 0))
}

# run_in_lab [PYTHON ARGUMENT]...: hands over to Python, with the harness on its path.
run_in_lab() {
	PYTHONPATH=$lab_path exec "$python" "$@"
}
