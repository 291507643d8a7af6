# SPDX-License-Identifier: BSD-2-Clause
# The library's man pages, which are made from its headers.

AWK ?= awk
MAN_INPUTS = $(addprefix $(srcdir)/,$(include_HEADERS) $(pkginclude_HEADERS) proto/base/fault.c \
	doc/man/qplink.7.in)
MAN_WRITERS = $(addprefix $(srcdir)/doc/man/,roff.awk calls.awk overview.awk)

nodist_man7_MANS = doc/man/qplink.7
CLEANFILES += doc/man/qplink.7 doc/man/man3/*.3
EXTRA_DIST += doc/man/qplink.7.in $(MAN_WRITERS)

# One run also fills doc/man/man3/, whose names only the headers know.
doc/man/qplink.7: $(MAN_INPUTS) $(MAN_WRITERS) Makefile
	$(AM_V_GEN)rm -rf doc/man/man3 && $(MKDIR_P) doc/man/man3 && \
		$(AWK) -v version='$(VERSION)' -v folder=doc/man/man3 \
			$(addprefix -f ,$(MAN_WRITERS)) $(MAN_INPUTS) >$@.new && mv $@.new $@

.PHONY: install-call-pages uninstall-call-pages
install-call-pages: doc/man/qplink.7
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man3'
	$(INSTALL_DATA) doc/man/man3/*.3 '$(DESTDIR)$(mandir)/man3'

uninstall-call-pages:
	rm -f '$(DESTDIR)$(mandir)'/man3/qplink_*.3
