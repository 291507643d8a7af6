/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The tail of a frame or record, which is how the formats grow: a list of extensions, each laid
 * out as type:2 length:2 value, from the last fixed field to the end of the body.
 *
 * A reader skips the types that it does not know, takes the first of each that it does, and
 * ignores bytes that make no whole extension. It also ignores the end of a value that is longer
 * than it expects, so a value can grow too. A value that is too short fails the body.
 *
 * As with the rest of wire.h, one function describes both directions:
 *
 *	struct wire value;
 *
 *	if (extension_begin(body, TYPE_THING, msg->thing.count != 0, &value)) {
 *		wire_thing(&value, &msg->thing);
 *		extension_end(body, &value);
 *	}
 */
#ifndef PROTO_BASE_EXTENSION_H
#define PROTO_BASE_EXTENSION_H

#include "proto/base/wire.h"

/*
 * Gives a cursor for the value of one extension, or returns false if there is none. A writer
 * appends the extension if @present is set. A reader searches the whole tail for it, so the order
 * of extensions does not matter. No fixed field may follow the first call.
 */
bool extension_begin(struct wire *body, uint16_t type, bool present, struct wire *value);

/* Completes the extension, and passes a failure of @value on to @body. */
void extension_end(struct wire *body, const struct wire *value);

/* Extensions that hold one number. Zero is not written, and is what an absent one reads as. */
void extension_u32(struct wire *body, uint16_t type, uint32_t *number);
void extension_u64(struct wire *body, uint16_t type, uint64_t *number);

#endif
