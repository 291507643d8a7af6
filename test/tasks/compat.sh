# SPDX-License-Identifier: BSD-2-Clause
# Usage: compat [PYTEST ARGUMENT]...: check this tree against each release, built from git

# build_release VERSION COMMIT: installs it under build/compat/VERSION/root, unless it is there.
# The tests' application goes into the same tree, compiled against that release's header.
build_release() {
	local folder puppet=test/vm/programs/puppet/puppet

	folder=$(build_folder plain)/compat/$1
	[[ -e $folder/commit && $(<"$folder/commit") == "$2" ]] && return
	git cat-file -e "$2^{commit}" 2>/dev/null ||
		die "release $1 is built from commit $2, which is not here: use a git clone" \
			"with its history (in a shallow one, run 'git fetch --unshallow')"

	step "Building release $1"
	rm -rf "$folder"
	mkdir -p "$folder/source"
	git archive "$2" | tar -x -C "$folder/source"
	(
		cd "$folder/source" &&
			quietly autoreconf -i &&
			quietly ./configure &&
			quietly make -j"$(nproc)" install DESTDIR="$folder/root" &&
			list_installed "$folder/root" >"$folder/paths" &&
			quietly make -j"$(nproc)" "$puppet" &&
			quietly ./libtool --mode=install install "$puppet" "$folder/root/usr/local/bin"
	) || die "release $1 did not build"
	echo "$2" >"$folder/commit"
}

# Leaves out a library's full name, such as libqplink.so.1.0.0: programs use the links to it.
list_installed() {
	find "$1" -mindepth 1 ! -name '*.so.*.*.*' -printf '%P\n' | LC_ALL=C sort
}

# no_path_is_lost RELEASE_FOLDER NEW_ROOT
no_path_is_lost() {
	local lost

	lost=$(LC_ALL=C comm -23 "$1/paths" <(list_installed "$2")) || return
	[[ -n $lost ]] || return 0
	printf 'No longer installed:\n%s\n' "$lost" >&2
	return 1
}

# abi_is_kept OLD_ROOT NEW_ROOT LIBRARY: types that no installed header defines may change.
abi_is_kept() {
	abidiff --no-added-syms --fail-no-debug-info --drop-private-types \
		--suppressions test/compat/growing.abignore \
		--headers-dir1 "$1/usr/local/include" --headers-dir2 "$2/usr/local/include" \
		"$1/usr/local/lib/$3" "$2/usr/local/lib/$3"
}

# count_check DESCRIPTION COMMAND...
count_check() {
	step "$1"
	if "${@:2}"; then
		((passed += 1))
	else
		step "Failed: $1"
		((failed += 1))
	fi
}

main() {
	local folder releases release version commit library

	need build guests compat
	folder=$(build_folder plain)/compat
	mapfile -t releases < <(grep '^[^#]' test/compat/releases.txt)
	for release in "${releases[@]}"; do
		read -r version commit <<<"$release"
		build_release "$version" "$commit"
	done
	build_for_hosts plain
	rm -rf "$folder/current"
	quietly make_in plain install DESTDIR="$folder/current" || die "make install failed"

	for version in "${releases[@]%% *}"; do
		count_check "Comparing the installed paths with $version" \
			no_path_is_lost "$folder/$version" "$folder/current"
		for library in libqplink.so qplink/libqplink-rdmacm.so; do
			count_check "Comparing the ABI of ${library##*/} with $version" \
				abi_is_kept "$folder/$version/root" "$folder/current" "$library"
		done
	done

	step "Running the releases with this tree on the guests"
	QPLINK_RELEASES=$folder run_pytest compat "${lab_pytest[@]}" -p guests.plugin test/compat "$@"
	summarise
}
