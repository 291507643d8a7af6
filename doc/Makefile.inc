# SPDX-License-Identifier: BSD-2-Clause
# Every page of the manual is distributed and installed, with no list to keep.
manualdir = $(docdir)
dist_manual_DATA = $(wildcard $(srcdir)/doc/*.md $(srcdir)/doc/*.svg)

include doc/man/Makefile.inc
