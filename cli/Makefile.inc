# SPDX-License-Identifier: BSD-2-Clause
# The qplink command, with its man page, its completion and the tests that need no guests.

bin_PROGRAMS += cli/qplink
cli_qplink_SOURCES = \
	cli/bench.c cli/bench.h cli/bench_check.c \
	cli/conn.c cli/conn.h \
	cli/command.c cli/command.h \
	cli/doctor.c \
	cli/keygen.c \
	cli/loop.c cli/loop.h \
	cli/main.c \
	cli/metrics.c \
	cli/output.c cli/output.h \
	cli/ping.c \
	cli/query.c cli/query.h \
	cli/queues.c cli/queues.h \
	cli/responder.c cli/responder.h \
	cli/run.c \
	cli/serve.c \
	cli/show.c \
	cli/table.c cli/table.h
cli_qplink_LDADD = cli/libpure.la lib/libqplink.la $(IBVERBS_LIBS) $(JSON_LIBS)

noinst_LTLIBRARIES += cli/libpure.la
cli_libpure_la_SOURCES = cli/probe.c cli/probe.h cli/text.c cli/text.h

dist_man_MANS += doc/man/qplink.1
bashcompletiondir = $(datadir)/bash-completion/completions
dist_bashcompletion_DATA = conf/completion/qplink

check_PROGRAMS += test/unit/cli_test
test_unit_cli_test_LDADD = cli/libpure.la $(CMOCKA_LIBS)
TESTS += test/unit/cli_test test/unit/cli_usage.sh
EXTRA_DIST += test/unit/cli_usage.sh

TESTS += test/unit/test_reasons.py
EXTRA_DIST += test/unit/test_reasons.py
