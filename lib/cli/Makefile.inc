# SPDX-License-Identifier: BSD-2-Clause
# The qplink command, with its man page, its completion and the tests that need no guests.

bin_PROGRAMS += lib/cli/qplink
lib_cli_qplink_SOURCES = \
	lib/cli/bench.c lib/cli/bench.h lib/cli/bench_check.c \
	lib/cli/checker.c lib/cli/checker.h \
	lib/cli/conn.c lib/cli/conn.h \
	lib/cli/command.c lib/cli/command.h \
	lib/cli/doctor.c \
	lib/cli/keygen.c \
	lib/cli/loop.c lib/cli/loop.h \
	lib/cli/main.c \
	lib/cli/mesh.c \
	lib/cli/metrics.c \
	lib/cli/operate.c \
	lib/cli/output.c lib/cli/output.h \
	lib/cli/ping.c \
	lib/cli/query.c lib/cli/query.h \
	lib/cli/queues.c lib/cli/queues.h \
	lib/cli/responder.c lib/cli/responder.h \
	lib/cli/run.c \
	lib/cli/selftest.c \
	lib/cli/serve.c \
	lib/cli/show.c \
	lib/cli/table.c lib/cli/table.h
lib_cli_qplink_LDADD = lib/cli/libpure.la lib/libqplink.la $(IBVERBS_LIBS) $(JSON_LIBS) \
	$(SMARTCOLS_LIBS)

noinst_LTLIBRARIES += lib/cli/libpure.la
lib_cli_libpure_la_SOURCES = lib/cli/probe.c lib/cli/probe.h lib/cli/text.c lib/cli/text.h
lib_cli_libpure_la_LIBADD = proto/libtext.la

dist_man_MANS += doc/man/qplink.1
bashcompletiondir = $(datadir)/bash-completion/completions
dist_bashcompletion_DATA = conf/completion/qplink

check_PROGRAMS += test/unit/cli_test
test_unit_cli_test_LDADD = lib/cli/libpure.la $(CMOCKA_LIBS)
TESTS += test/unit/cli_test test/unit/cli_usage.sh
EXTRA_DIST += test/unit/cli_usage.sh

TESTS += test/unit/test_reasons.py test/unit/test_layers.py
EXTRA_DIST += test/unit/test_reasons.py test/unit/test_layers.py
