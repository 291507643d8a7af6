/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Hash tables and lists. This is the one place that sets uthash up, so that running out of memory
 * is an ordinary error: include it instead of uthash.h or utlist.h.
 *
 * A table is a pointer to its first item, NULL when empty. @handle names the item's UT_hash_handle
 * member. Iterate with HASH_ITER, and count with HASH_CNT.
 */
#ifndef PROTO_BASE_TABLE_H
#define PROTO_BASE_TABLE_H

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, hash) ((hash) = table_hash(key, size))

#include "proto/base/container.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <uthash.h>
#include <utlist.h>

unsigned int table_hash(const void *key, size_t size) __attribute__((pure));

/* Adds @item under its field @key, which must have no padding. False if memory ran out. */
#define table_add(table, handle, key, item)                              \
	({                                                               \
		HASH_ADD(handle, table, key, sizeof((item)->key), item); \
		(item)->handle.tbl != NULL;                              \
	})

/* Returns the item whose key equals what @key points to, or NULL. */
#define table_find(table, handle, key)                                 \
	({                                                             \
		__typeof__(*(table)) *found_;                          \
		HASH_FIND(handle, table, key, sizeof(*(key)), found_); \
		found_;                                                \
	})

/* The same two for a key of which only the first @size bytes count. */
#define table_add_sized(table, handle, key, size, item)          \
	({                                                       \
		HASH_ADD_KEYPTR(handle, table, key, size, item); \
		(item)->handle.tbl != NULL;                      \
	})

#define table_find_sized(table, handle, key, size)           \
	({                                                   \
		__typeof__(*(table)) *found_;                \
		HASH_FIND(handle, table, key, size, found_); \
		found_;                                      \
	})

/* The same two for a string. The field @key is an array, or points to text that outlives @item. */
#define table_add_string(table, handle, key, item) \
	table_add_sized(table, handle, (item)->key, strlen((item)->key), item)

#define table_find_string(table, handle, text) table_find_sized(table, handle, text, strlen(text))

/* Does nothing if @item is in no table. */
#define table_remove(table, handle, item)                 \
	do {                                              \
		if ((table) && (item)->handle.tbl) {      \
			HASH_DELETE(handle, table, item); \
			(item)->handle.tbl = NULL;        \
		}                                         \
	} while (0)

#endif
