/* SPDX-License-Identifier: BSD-2-Clause */
/* The layouts of the structures that both protocols carry. Reading checks their values. */
#ifndef PROTO_QP_LAYOUT_H
#define PROTO_QP_LAYOUT_H

#include "proto/qp/negotiate.h"
#include "proto/base/wire.h"

void wire_address(struct wire *wire, struct address *address);
void wire_port_address(struct wire *wire, struct port_address *port);
void wire_offer(struct wire *wire, struct offer *offer);
void wire_plan(struct wire *wire, struct qp_plan *plan);

#endif
