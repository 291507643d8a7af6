# SPDX-License-Identifier: BSD-2-Clause
# The sample configuration, the daemon's man pages, the systemd service and the packages.

# systemd searches these under /usr and /usr/local. Elsewhere, set them on make's command line.
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
pkgsysconfdir = $(sysconfdir)/qplink

DAEMON_TEMPLATED = conf/qplinkd.service doc/man/qplinkd.8 doc/man/qplinkd.conf.5

nodist_systemdunit_DATA = conf/qplinkd.service
nodist_man5_MANS = doc/man/qplinkd.conf.5
nodist_man8_MANS = doc/man/qplinkd.8
dist_doc_DATA += conf/qplinkd.conf
dist_pkgdata_DATA = conf/alerts.yml conf/path-records.conf conf/70-qplink-umad.rules
CLEANFILES += $(DAEMON_TEMPLATED)
EXTRA_DIST += conf/qplinkd.service.in doc/man/qplinkd.8.in doc/man/qplinkd.conf.5.in \
	conf/qplink.sysusers conf/check-current.sh

$(DAEMON_TEMPLATED): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|[@]sbindir[@]|$(sbindir)|g' \
		-e 's|[@]sysconfdir[@]|$(sysconfdir)|g' -e 's|[@]VERSION[@]|$(VERSION)|g' $< >$@

# An administrator's own qplinkd.conf is neither replaced nor removed.
.PHONY: install-conf uninstall-conf
install-conf:
	$(MKDIR_P) '$(DESTDIR)$(pkgsysconfdir)/qplinkd.conf.d' '$(DESTDIR)$(sysusersdir)'
	$(INSTALL_DATA) $(srcdir)/conf/qplink.sysusers '$(DESTDIR)$(sysusersdir)/qplink.conf'
	test -e '$(DESTDIR)$(pkgsysconfdir)/qplinkd.conf' || \
		$(INSTALL_DATA) $(srcdir)/conf/qplinkd.conf '$(DESTDIR)$(pkgsysconfdir)'

uninstall-conf:
	rm -f '$(DESTDIR)$(sysusersdir)/qplink.conf'
	if cmp -s $(srcdir)/conf/qplinkd.conf '$(DESTDIR)$(pkgsysconfdir)/qplinkd.conf'; then \
		rm -f '$(DESTDIR)$(pkgsysconfdir)/qplinkd.conf'; \
	fi

install-data-local: install-conf install-call-pages
uninstall-local: uninstall-conf uninstall-call-pages

check_PROGRAMS += conf/describe
conf_describe_SOURCES = conf/describe.c
conf_describe_LDADD = $(DAEMON_CONFIG_LIBS)
TESTS += conf/check-current.sh

.PHONY: update-conf
update-conf: conf/describe$(EXEEXT)
	conf/describe sample <$(srcdir)/conf/qplinkd.conf >conf/described
	cp conf/described $(srcdir)/conf/qplinkd.conf
	conf/describe man <$(srcdir)/doc/man/qplinkd.conf.5.in >conf/described
	mv conf/described $(srcdir)/doc/man/qplinkd.conf.5.in

EXTRA_DIST += conf/debian conf/build-deb.sh

# Leaves the packages in deb/.
.PHONY: deb
deb: distdir
	$(srcdir)/conf/build-deb.sh $(distdir) $(VERSION) deb

EXTRA_DIST += conf/rpm/qplink.spec.in conf/build-rpm.sh
CLEANFILES += conf/rpm/qplink.spec

conf/rpm/qplink.spec: conf/rpm/qplink.spec.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|[@]VERSION[@]|$(VERSION)|g' $< >$@

# Leaves the packages in rpm/. RPMBUILD_FLAGS may hold options, such as --without rdmacm.
.PHONY: rpm
rpm: dist conf/rpm/qplink.spec
	$(srcdir)/conf/build-rpm.sh $(distdir).tar.gz conf/rpm/qplink.spec rpm $(RPMBUILD_FLAGS)

EXTRA_DIST += conf/Containerfile conf/kubernetes/daemonset.yaml

IMAGE = localhost/qplink:latest
IMAGE_BUILDER = podman

# The context is the distributed tree, so nothing that was built here gets into the image.
.PHONY: image
image: distdir
	$(IMAGE_BUILDER) build $(IMAGE_FLAGS) -t '$(IMAGE)' -f $(distdir)/conf/Containerfile $(distdir)
	rm -rf $(distdir)

dist_pkgdata_DATA += conf/wireshark/qplink.lua
TESTS += test/unit/test_dissector.py test/unit/test_demo.py
EXTRA_DIST += conf/wireshark/luacheckrc test/unit/test_dissector.py test/unit/test_demo.py
