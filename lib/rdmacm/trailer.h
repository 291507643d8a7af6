/* SPDX-License-Identifier: BSD-2-Clause */
/* The trailer follows the private data, with the librdmacm parameters that a handshake lacks. */
#ifndef LIB_RDMACM_TRAILER_H
#define LIB_RDMACM_TRAILER_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRAILER_SIZE 8

struct trailer {
	bool present;		 /* a peer that uses libqplink itself sends none */
	in_port_t port;		 /* the sender's, in network order */
	uint8_t retry_count;	 /* the caller's value applies to both QPs */
	uint8_t rnr_retry_count; /* for the receiver's QP */
	bool flow_control;
	bool srq;
};

void trailer_write(const struct trailer *trailer, uint8_t bytes[TRAILER_SIZE]);

/* Returns the size of what comes before the trailer. */
size_t trailer_read(struct trailer *trailer, const uint8_t *data, size_t size);

#endif
