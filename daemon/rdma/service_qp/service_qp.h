/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A UD QP that carries the daemon's own datagrams on one port. Like any datagram service it
 * may lose some. After an error it is reset, or replaced if the driver cannot reset a QP.
 */
#ifndef DAEMON_RDMA_SERVICE_QP_SERVICE_QP_H
#define DAEMON_RDMA_SERVICE_QP_SERVICE_QP_H

#include "daemon/base/loop.h"
#include "daemon/rdma/device.h"

struct service_qp;

/* The other end of a datagram, and the local GID that faces it. */
struct service_peer {
	struct port_address port; /* a GID of zeros: the LID alone. The MTU is not used */
	uint32_t qpn;
	uint8_t local_gid[GID_SIZE]; /* not used with a LID alone */
};

struct service_qp_options {
	uint32_t qkey;	      /* without the top bit, which takes a privilege */
	uint32_t receives;    /* each pins about max_payload bytes; 256 to 512 is plenty */
	uint32_t max_payload; /* up to 4096; a longer datagram is counted and dropped, */
	bool keep_longer;     /* or else delivered with its true size, but only so many bytes */
	uint16_t pkey;	      /* a value; 0: the port's first */
	uint8_t sl;
	uint8_t traffic_class;
	uint8_t hop_limit; /* 0: 64 */

	/*
	 * Comes from the loop, never from inside a call, and may send or close.
	 * Sending to @from answers the datagram. On RoCE its LID is 0.
	 */
	void (*receive)(void *arg, const struct service_peer *from, const void *data, size_t size);
	/* The QP has been replaced, and so has a new number. It may be NULL, and may send. */
	void (*renumbered)(void *arg);
	void *arg;
};

struct service_qp_counters {
	uint64_t sent;
	uint64_t received;
	uint64_t send_dropped;	  /* no address handle, no room to wait, or a failed send */
	uint64_t receive_dropped; /* oversized, truncated or failed */
	uint64_t recoveries;	  /* times that the QP was brought back from an error */
};

/*
 * The port need not be active yet. Returns NULL, with @fault filled in, on failure; the reason is
 * NO_DEVICE if the adapter has no UD.
 */
struct service_qp *service_qp_open(struct loop *loop, struct port *port,
				   const struct service_qp_options *options, struct fault *fault);

/* No callback follows. The verbs objects are destroyed on a worker. Takes NULL. */
void service_qp_close(struct service_qp *service);

/*
 * Call it when the port has changed. A QP holds the index of its P_Key, so it is restarted if
 * @pkey is not at that index now.
 */
void service_qp_follow_pkey(struct service_qp *service, uint16_t pkey);

/* The key as it stands in the port's table, or 0 on RoCE. */
uint16_t service_qp_pkey(const struct service_qp *service);

uint32_t service_qp_number(const struct service_qp *service);
struct port *service_qp_port(const struct service_qp *service);
const struct service_qp_counters *service_qp_counters(const struct service_qp *service);

/* The smaller of max_payload and the port's MTU now. The peer's MTU is the user's concern. */
size_t service_qp_max_payload(const struct service_qp *service);

/*
 * Copies a datagram and sends it, at once or when its address handle is made and the send queue
 * has room. Handles are cached inside. Never blocks. Returns 0, -EMSGSIZE, or -ENOBUFS if it
 * had to be dropped, which is best treated as a loss on the wire.
 */
int service_qp_send(struct service_qp *service, const struct service_peer *to, const void *data,
		    size_t size);

/* The same, but zeros fill the datagram up to @padded, which only the port's MTU bounds. */
int service_qp_send_padded(struct service_qp *service, const struct service_peer *to,
			   const void *data, size_t size, size_t padded);

#endif
