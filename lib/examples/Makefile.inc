# SPDX-License-Identifier: BSD-2-Clause
noinst_PROGRAMS += lib/examples/client lib/examples/server lib/examples/event-server \
	lib/examples/mesh lib/examples/transfer
lib_examples_client_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
lib_examples_server_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
lib_examples_event_server_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
lib_examples_transfer_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
lib_examples_mesh_LDADD = lib/libqplink.la $(IBVERBS_LIBS)

examplesdir = $(docdir)/examples
dist_examples_DATA = lib/examples/client.c lib/examples/server.c lib/examples/event-server.c \
	lib/examples/mesh.c lib/examples/transfer.c
