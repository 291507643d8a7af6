/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The system's librdmacm, which gets what only the kernel's manager can do: rsockets and multicast.
 */
#ifndef LIB_RDMACM_REAL_H
#define LIB_RDMACM_REAL_H

#include <stdbool.h>

/* Loads it, and says once that @what goes to it. Returns 0 or a negative errno. */
int real_open(const char *what);

/* Whether an address lies in its code. It is false until real_open(). */
bool real_has_code(const void *address);

/* One of its functions, which is looked up once into @cache. The process ends if there is none. */
void *real_function(void *_Atomic *cache, const char *name);

#define REAL(name)                                                 \
	({                                                         \
		static void *_Atomic cache_;                       \
		(__typeof__(name) *)real_function(&cache_, #name); \
	})

#endif
