# SPDX-License-Identifier: BSD-2-Clause
# Usage: lint [PATH]...: check formatting and the layers, and run the linters and the static analyser

complaints=()

# linter TOOL [OPTION]... -- [FILE]...
linter() {
	[[ ${*: -1} != -- ]] || return 0
	step "$1"
	"$@" || complaints+=("$1")
}

tidy() {
	local flags

	configure_build plain
	# shellcheck disable=SC2016 # make expands these
	flags=$(make_value plain '$(DEFS) $(AM_CPPFLAGS) $(AM_CFLAGS) $(LINT_CPPFLAGS)')
	make_in plain built-sources
	step clang-tidy
	(
		cd "$(build_folder plain)" && mkdir -p tidy || exit
		# The flags are quoted for a shell, as in a recipe.
		eval "flags=($flags)"
		TIDY_SETUP=$(clang-tidy --version && cat ../.clang-tidy ../test/.clang-tidy)
		export TIDY_SETUP
		printf '../%s\0' "$@" | xargs -0 -P "$(nproc)" -I {} \
			../test/tasks/lib/tidy-file {} "${flags[@]}"
	) || complaints+=(clang-tidy)
}

# Nothing is linked, so this needs only the other C library's headers.
check_portability() {
	local flags musl

	configure_build plain
	# shellcheck disable=SC2016 # make expands these
	flags=$(make_value plain '$(DEFS) $(AM_CPPFLAGS) $(AM_CFLAGS)')
	musl=/usr/include/$(uname -m)-linux-musl
	step "clang and musl"
	(
		cd "$(build_folder plain)" || exit
		eval "flags=($flags)"
		printf '../%s\0' "$@" | xargs -0 -P "$(nproc)" -n 16 clang -fsyntax-only -Werror \
			-Wno-unknown-warning-option "${flags[@]}" || exit
		printf '../%s\0' "$@" | xargs -0 -P "$(nproc)" -n 16 gcc -fsyntax-only -Werror \
			-nostdinc -isystem "$musl" -isystem "$(gcc -print-file-name=include)" \
			-idirafter /usr/include -idirafter "/usr/include/$(gcc -print-multiarch)" "${flags[@]}"
	) || complaints+=(portability)
}

main() {
	local file units=() installed=() typed=()

	need build format lint
	find_sources "$@"
	for file in "${c_files[@]}"; do
		[[ $file != *.c ]] || units+=("$file")
		[[ $file != *.c || $file == test/* ]] || installed+=("$file")
	done
	for file in "${python_files[@]}"; do
		[[ ${file##*/} =~ ^test_|_test\.py$|^conftest\.py$ ]] || typed+=("$file")
	done

	linter clang-format --dry-run --Werror -- "${c_files[@]}"
	linter shellcheck -- "${shell_files[@]}"
	linter luacheck --quiet --config conf/wireshark/luacheckrc -- "${lua_files[@]}"
	linter black --quiet --check --diff --config test/pyproject.toml -- "${python_files[@]}"
	linter flake8 -- "${python_files[@]}"
	linter mypy --config-file test/pyproject.toml -- "${typed[@]}"
	check_layers "$@" || complaints+=(layers)
	((${#units[@]} == 0)) || tidy "${units[@]}"
	((${#installed[@]} == 0)) || check_portability "${installed[@]}"

	((${#complaints[@]} == 0)) ||
		die "complaints from ${complaints[*]} (./run format mends formatting)"
	step "Lint passed"
}
