# SPDX-License-Identifier: BSD-2-Clause
# All of the daemon that touches verbs. It needs libcommon, libproto and the subnets.
noinst_LTLIBRARIES += daemon/librdma.la
daemon_librdma_la_LIBADD = $(IBVERBS_LIBS) $(EVENT_LIBS)
daemon_librdma_la_SOURCES = \
	daemon/rdma/service_qp/datagram.c \
	daemon/rdma/service_qp/datagram.h \
	daemon/rdma/depth_pool.c \
	daemon/rdma/depth_pool.h \
	daemon/rdma/device.c \
	daemon/rdma/device.h \
	daemon/rdma/mover/mover.c \
	daemon/rdma/mover/mover.h \
	daemon/rdma/hotplug.c \
	daemon/rdma/hotplug.h \
	daemon/rdma/ipoib.c \
	daemon/rdma/ipoib.h \
	daemon/rdma/path/path.c \
	daemon/rdma/path/path.h \
	daemon/rdma/path/path_search.h \
	daemon/rdma/path/path_words.c \
	daemon/rdma/port.c \
	daemon/rdma/port.h \
	daemon/rdma/path/route.c \
	daemon/rdma/path/route.h \
	daemon/rdma/service_qp/service_parts.h \
	daemon/rdma/service_qp/service_qp.c \
	daemon/rdma/service_qp/service_qp.h \
	daemon/rdma/service_qp/service_send.c \
	daemon/rdma/mover/uverbs.c \
	daemon/rdma/mover/uverbs.h
