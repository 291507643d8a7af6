#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# Usage: build-rpm.sh TARBALL SPEC FOLDER [RPMBUILD OPTION]...
# Turns the tarball of `make dist` into source and binary rpms in FOLDER, which is emptied first.
set -eu

tarball=$1 spec=$2 folder=$3
shift 3

rm -rf "$folder"
mkdir -p "$folder/work/SOURCES"
folder=$(cd "$folder" && pwd)
cp "$tarball" "$folder/work/SOURCES"

# The calling make's variables and job server must not reach the packages' own build.
unset MAKEFLAGS MAKELEVEL MFLAGS
rpmbuild -ba --define "_topdir $folder/work" "$@" "$spec"
cd "$folder"
mv work/RPMS/*/*.rpm work/SRPMS/*.rpm .
rm -rf work
ls -- *.rpm
