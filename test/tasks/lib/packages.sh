# SPDX-License-Identifier: BSD-2-Clause
# Installs groups of packages from packages.txt.

packages_in() {
	local group name

	for group; do
		sed -n "s/^${group}[[:space:]]//p" test/tasks/packages.txt
	done | xargs -n 1 | while read -r name; do
		if [[ $name == @* ]]; then
			packages_in "${name#@}"
		else
			echo "$name"
		fi
	done | sort -u
}

# Prints those of the named packages that are not installed.
packages_missing() {
	# shellcheck disable=SC2016 # dpkg-query expands these
	printf '%s\n' "$@" | grep -vxFf <(
		dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null |
			sed -n 's/^installed //p'
	)
}

# need GROUP...
need() {
	local packages missing
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)

	mapfile -t packages < <(packages_in "$@")
	if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
		step "This is not Debian or Ubuntu. Install your system's equivalents of these:"
		fold -s -w 76 <<<"${packages[*]}" | sed 's/^/    /' >&2
		return
	fi
	mapfile -t missing < <(packages_missing "${packages[@]}")
	((${#missing[@]})) || return 0

	step "Installing ${missing[*]}"
	if ((EUID != 0)); then
		command -v sudo >/dev/null ||
			die "there is no sudo. As root, run: apt-get install ${missing[*]}"
		apt=(sudo "${apt[@]}")
	fi
	# One broken repository fails the update, but the others may hold all that is needed.
	quietly "${apt[@]}" update || step "Some package lists could not be updated"
	quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
		die "could not install ${missing[*]}"
}

# need_unpacked PROGRAM: puts on PATH a program from the package of the group with that name.
need_unpacked() {
	local program=$1 folder=${XDG_CACHE_HOME:-$HOME/.cache}/qplink-tools package work

	export PATH=$PATH:$folder
	! command -v "$program" >/dev/null || return 0
	package=$(packages_in "$program")
	if ! command -v apt-get >/dev/null; then
		step "This is not Debian or Ubuntu. Install $program, which is part of $package."
		return
	fi
	step "Unpacking $program from $package"
	mkdir -p "$folder"
	work=$(mktemp -d "$folder/unpacking.XXXXXX")
	(cd "$work" && quietly apt-get -qq download "$package" && dpkg-deb -x ./*.deb .) &&
		mv "$work/usr/bin/$program" "$folder"
	rm -rf "$work"
	[[ -x $folder/$program ]] || die "could not unpack $package; try apt-get update"
}
