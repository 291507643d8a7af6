# SPDX-License-Identifier: BSD-2-Clause
# What the loopback hosts need of the plain build, whichever build is under test.

EXTRA_LTLIBRARIES += test/loopback/model-verbs.la
test_loopback_model_verbs_la_LDFLAGS = $(PRELOAD_FLAGS)
test_loopback_model_verbs_la_LIBADD = -ldl
test_loopback_model_verbs_la_SOURCES = \
	test/loopback/verbs/data.c \
	test/loopback/verbs/device.c \
	test/loopback/verbs/kernel.c \
	test/loopback/verbs/objects.c \
	test/loopback/verbs/qp.c \
	test/loopback/verbs/request.c \
	test/loopback/verbs/request.h \
	test/loopback/verbs/xrc.c

EXTRA_PROGRAMS += test/harness/lab/agent

LOOPBACK_TOOLS = test/loopback/model-verbs.la test/harness/lab/agent \
	test/harness/programs/rtr-trap.la test/harness/programs/heap-probe.la \
	test/harness/programs/faulty-fabric.la
CLEANFILES += $(LOOPBACK_TOOLS)

.PHONY: loopback-tools
loopback-tools: $(LOOPBACK_TOOLS)

EXTRA_DIST += $(wildcard $(addprefix $(srcdir)/test/loopback/,*.py *.yml model/*.py namespaces/*.*))
