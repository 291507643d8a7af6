// SPDX-License-Identifier: BSD-2-Clause
/* The tables' hash function. uthash's own reads a byte at a time, and is several times slower. */
#include "proto/base/table.h"

/* The library may link nothing but libibverbs and libc, so xxHash is compiled in. */
#define XXH_INLINE_ALL
#include <xxhash.h>

unsigned int table_hash(const void *key, size_t size)
{
	return (unsigned int)XXH3_64bits(key, size);
}
