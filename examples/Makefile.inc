# SPDX-License-Identifier: BSD-2-Clause
noinst_PROGRAMS += examples/client examples/server examples/event-server
examples_client_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
examples_server_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
examples_event_server_LDADD = lib/libqplink.la $(IBVERBS_LIBS)

examplesdir = $(docdir)/examples
dist_examples_DATA = examples/client.c examples/server.c examples/event-server.c
