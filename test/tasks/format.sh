# SPDX-License-Identifier: BSD-2-Clause
# Usage: format [PATH]...: format C and Python in place

main() {
	need format
	find_sources "$@"
	with_files clang-format -i -- "${c_files[@]}"
	with_files black --quiet --config test/pyproject.toml -- "${python_files[@]}"
}
