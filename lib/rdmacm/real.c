// SPDX-License-Identifier: BSD-2-Clause
/* Loads the real librdmacm by its path, since its name may stand for this library. */
#include "lib/rdmacm/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static void *library;
static _Atomic uintptr_t code_start, code_size;

static int find_code(struct dl_phdr_info *object, size_t size, void *base)
{
	if (object->dlpi_addr != *(const ElfW(Addr) *)base)
		return 0;
	for (const ElfW(Phdr) *part = object->dlpi_phdr;
	     part < object->dlpi_phdr + object->dlpi_phnum; part++) {
		if (part->p_type == PT_LOAD && part->p_flags & PF_X) {
			code_start = object->dlpi_addr + part->p_vaddr;
			code_size = part->p_memsz;
		}
	}
	return 1;
}

static void load(void)
{
	struct link_map *map;

	library = dlopen(REAL_LIBRDMACM, RTLD_NOW | RTLD_LOCAL);
	if (library && !dlinfo(library, RTLD_DI_LINKMAP, &map))
		dl_iterate_phdr(find_code, &map->l_addr);
	else
		fprintf(stderr, "qplink: %s\n", dlerror());
}

static bool is_loaded(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return code_size;
}

int real_open(const char *what)
{
	static atomic_flag reported = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&reported))
		fprintf(stderr, "qplink: leaving %s to librdmacm and the kernel's manager\n", what);
	return is_loaded() ? 0 : -EOPNOTSUPP;
}

bool real_has_code(const void *address)
{
	const uintptr_t size = code_size;

	return (uintptr_t)address - code_start < size;
}

void *real_function(void *_Atomic *cache, const char *name)
{
	void *function = *cache;

	if (function)
		return function;
	function = is_loaded() ? dlsym(library, name) : NULL;
	if (!function) {
		fprintf(stderr, "qplink: %s has no %s()\n", REAL_LIBRDMACM, name);
		abort();
	}
	*cache = function;
	return function;
}
