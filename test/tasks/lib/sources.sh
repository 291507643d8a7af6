# SPDX-License-Identifier: BSD-2-Clause
# Finds the project's source files, by language.

# Prints the files at or under the given paths, without those that the build generates.
list_files() {
	if [[ -e .git ]] && git rev-parse --git-dir &>/dev/null; then
		git ls-files --cached --others --exclude-standard -- "$@"
	else
		find "$@" \( -name 'build' -o -name 'build-*' -o -name autom4te.cache -o \
			-name configure -o -name .git \) -prune -o -type f -print
	fi | sed 's|^\./||' | sort -u
}

# find_sources [PATH]...: fills in c_files, lua_files, python_files and shell_files.
find_sources() {
	local path first shebang='^#!.*[/ ](ba)?sh$|^# shellcheck shell='

	for path; do
		[[ -e $path ]] || usage_error "there is no file '$path' in $PWD"
	done
	c_files=() lua_files=() python_files=() shell_files=()
	while IFS= read -r path; do
		[[ -f $path ]] || continue
		case ${path##*/} in
		*.[ch]) c_files+=("$path") ;;
		*.lua) lua_files+=("$path") ;;
		*.py) python_files+=("$path") ;;
		*.sh | *.bash) shell_files+=("$path") ;;
		*.*) ;;
		*)
			read -rn 100 first <"$path" || true
			[[ ! $first =~ $shebang ]] || shell_files+=("$path")
			;;
		esac
	done < <(list_files "${@:-.}")
}

# with_files COMMAND... -- [FILE]...: runs the command, unless there are no files.
with_files() {
	[[ ${*: -1} == -- ]] || "$@"
}
