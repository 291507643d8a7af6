# SPDX-License-Identifier: BSD-2-Clause
# All of the daemon that touches verbs.
noinst_LTLIBRARIES += daemon/librdma.la
daemon_librdma_la_LIBADD = $(IBVERBS_LIBS) $(IBUMAD_LIBS) $(NETLINK_LIBS)
daemon_librdma_la_SOURCES = \
	daemon/rdma/depth_pool.c daemon/rdma/depth_pool.h \
	daemon/rdma/device.c daemon/rdma/device.h \
	daemon/rdma/driver.c daemon/rdma/driver.h \
	daemon/rdma/hotplug.c daemon/rdma/hotplug.h \
	daemon/rdma/ipoib.c daemon/rdma/ipoib.h \
	daemon/rdma/partition.c daemon/rdma/partition.h \
	daemon/rdma/port.c daemon/rdma/port.h \
	daemon/rdma/mover/mover.c daemon/rdma/mover/mover.h \
	daemon/rdma/mover/uverbs.c daemon/rdma/mover/uverbs.h \
	daemon/rdma/path/path.c daemon/rdma/path/path.h \
	daemon/rdma/path/path_search.h \
	daemon/rdma/path/path_explain.c \
	daemon/rdma/path/path_list.c \
	daemon/rdma/qp_states.c daemon/rdma/qp_states.h \
	daemon/rdma/path/netns.c daemon/rdma/path/netns.h \
	daemon/rdma/path/route.c daemon/rdma/path/route.h \
	daemon/rdma/sa/path_records.c daemon/rdma/sa/path_records.h \
	daemon/rdma/sa/sa_query.c daemon/rdma/sa/sa_query.h \
	daemon/rdma/service_qp/datagram.c daemon/rdma/service_qp/datagram.h \
	daemon/rdma/service_qp/service_private.h \
	daemon/rdma/service_qp/service_qp.c daemon/rdma/service_qp/service_qp.h \
	daemon/rdma/service_qp/service_send.c
DAEMON_RDMA_LIBS = daemon/librdma.la $(DAEMON_CONFIG_LIBS)

check_PROGRAMS += test/unit/path_test test/unit/verbs_test
TESTS += test/unit/path_test test/unit/verbs_test
test_unit_path_test_LDADD = $(DAEMON_RDMA_LIBS) $(CMOCKA_LIBS)
test_unit_verbs_test_LDADD = $(DAEMON_RDMA_LIBS) $(CMOCKA_LIBS)
