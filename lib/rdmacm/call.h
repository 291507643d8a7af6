/* SPDX-License-Identifier: BSD-2-Clause */
/* A connect that is under way, kept so that it can be repeated. All runs under the lock. */
#ifndef LIB_RDMACM_CALL_H
#define LIB_RDMACM_CALL_H

#include "lib/rdmacm/id.h"

/* A connect or an accept, as libqplink takes it. */
struct proposal {
	struct qplink_conn_options options;
	enum ibv_qp_type qp_type;
	uint32_t qpn;
	uint8_t data[UINT8_MAX + TRAILER_SIZE];
};

int call_start(struct id *id, const struct proposal *proposal);

/* Nothing listens yet. Returns false once it is time to tell the program so. */
bool call_repeat(struct id *id);

/* Takes the event if it belongs to a repeat that is still looking for its path. */
bool call_take_event(struct id *id, const struct qplink_event *event);

/* Repeats it no more. Returns true if that leaves the id with no handshake to report on. */
bool call_end(struct id *id);

#endif
