#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# Usage: build-deb.sh TREE VERSION FOLDER
# Turns the tree that `make distdir` left into Debian packages in FOLDER, which is emptied first.
set -eu

tree=$1 version=$2 folder=$3

rm -rf "$folder"
mkdir "$folder"
mv "$tree" "$folder/source"
cd "$folder/source"
cp -R conf/debian debian
cp LICENSE debian/copyright
cat >debian/changelog <<END
qplink ($version) unstable; urgency=medium

  * Build qplink $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END

# The calling make's variables and job server must not reach the packages' own build.
unset MAKEFLAGS MAKELEVEL MFLAGS
dpkg-buildpackage --build=binary --no-sign
cd ..
rm -rf source
ls -- *.deb
