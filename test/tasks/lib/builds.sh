# SPDX-License-Identifier: BSD-2-Clause
# The builds, each in its own folder, and how to bring one up to date.

# The demo's build tolerates warnings, since a newer compiler may find new ones. It leaves out
# what the demo does not run.
declare -rA build_options=(
	[plain]='--enable-werror'
	[asan]='--enable-werror --enable-sanitizers=address,undefined'
	[tsan]='--enable-werror --enable-sanitizers=thread'
	[demo]='--disable-static --without-rdmacm CFLAGS=-O1'
)

build_folder() {
	if [[ $1 == plain ]]; then
		echo "$PWD/build"
	else
		echo "$PWD/build-$1"
	fi
}

# configure_build KIND. Once a build is configured, make itself follows changes to the build files.
configure_build() {
	local folder options source=$PWD

	[[ -v build_options[$1] ]] ||
		usage_error "there is no build '$1': choose among ${!build_options[*]}"
	folder=$(build_folder "$1")
	read -ra options <<<"${build_options[$1]}"
	[[ $1 != ?san ]] || options+=('CFLAGS=-O1 -g')

	[[ ! -e config.status ]] ||
		die "the source folder is configured for a build of its own: run 'make distclean'"
	if [[ ! -x configure || ! -e Makefile.in || ! -e build-aux/ltmain.sh ]]; then
		step "Generating configure"
		quietly autoreconf -i || die "autoreconf failed"
	fi
	# The stamp has the source's path too, because a Makefile does not survive a move.
	local stamp=$folder/configured wanted="$source ${options[*]}"
	[[ -e $folder/Makefile && -e $stamp && $(<"$stamp") == "$wanted" ]] && return

	step "Configuring ${folder##*/}/"
	mkdir -p "$folder"
	(cd "$folder" && quietly ../configure --quiet "${options[@]}") ||
		die "configure failed: see ${folder##*/}/config.log"
	quietly make -C "$folder" clean || die "could not clean ${folder##*/}/"
	echo "$wanted" >"$stamp"
}

# make_in KIND [MAKE ARGUMENT]...
make_in() {
	make -C "$(build_folder "$1")" -s --no-print-directory -j"$(nproc)" "${@:2}"
}

# make_value KIND TEXT: prints TEXT with the Makefile's variables expanded.
make_value() {
	make_in "$1" Makefile >&2
	make_in "$1" --eval "make-value: ; @: \$(info $2)" make-value
}

# build KIND [MAKE ARGUMENT]...
build() {
	configure_build "$1"
	step "Building $(basename "$(build_folder "$1")")/"
	make_in "$@" 2>&1 | show_progress || die "the build failed"
}
