/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The byte layouts of the structures that several formats carry. Each function both reads and
 * writes (see wire.h), and checks the values in either direction.
 *
 * These layouts lie in the middle of a message and have no length, so they can never change. A new
 * attribute goes in the message's tail (see extension.h).
 */
#ifndef PROTO_QP_LAYOUT_H
#define PROTO_QP_LAYOUT_H

#include "proto/qp/negotiate.h"
#include "proto/base/wire.h"

void wire_address(struct wire *wire, struct address *address);
void wire_port_address(struct wire *wire, struct port_address *port);
void wire_offer(struct wire *wire, struct offer *offer);
void wire_plan(struct wire *wire, struct qp_plan *plan);
void wire_qp_options(struct wire *wire, struct qp_options *options);
void wire_qp_terms(struct wire *wire, struct qp_terms *terms);

/* These are extensions for a tail, each left out if all its values are 0. */
void extension_ece(struct wire *body, uint16_t type, struct ece *ece);
/* The members of an offer that wire_offer() does not cover. */
void extension_offer_details(struct wire *body, uint16_t type, struct offer *offer);

#endif
