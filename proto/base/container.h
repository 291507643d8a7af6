/* SPDX-License-Identifier: BSD-2-Clause */
/* From an embedded member to the struct around it. */
#ifndef PROTO_BASE_CONTAINER_H
#define PROTO_BASE_CONTAINER_H

#include <stddef.h>

#ifndef container_of
#define container_of(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#endif

#endif
