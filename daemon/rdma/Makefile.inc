# SPDX-License-Identifier: BSD-2-Clause
# All of the daemon that touches verbs. It needs libcommon, libproto and the subnets.
noinst_LTLIBRARIES += daemon/librdma.la
daemon_librdma_la_LIBADD = $(IBVERBS_LIBS) $(EVENT_LIBS)
daemon_librdma_la_SOURCES = \
	daemon/rdma/datagram.c \
	daemon/rdma/datagram.h \
	daemon/rdma/depth_pool.c \
	daemon/rdma/depth_pool.h \
	daemon/rdma/device.c \
	daemon/rdma/device.h \
	daemon/rdma/driver.c \
	daemon/rdma/driver.h \
	daemon/rdma/hotplug.c \
	daemon/rdma/hotplug.h \
	daemon/rdma/ipoib.c \
	daemon/rdma/ipoib.h \
	daemon/rdma/path.c \
	daemon/rdma/path.h \
	daemon/rdma/path_search.h \
	daemon/rdma/path_words.c \
	daemon/rdma/port.c \
	daemon/rdma/port.h \
	daemon/rdma/route.c \
	daemon/rdma/route.h \
	daemon/rdma/service_parts.h \
	daemon/rdma/service_qp.c \
	daemon/rdma/service_qp.h \
	daemon/rdma/service_send.c \
	daemon/rdma/uverbs.c \
	daemon/rdma/uverbs.h
