// SPDX-License-Identifier: BSD-2-Clause
/* Loads OpenSSL. */
#include "daemon/security/openssl.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LIBRARY "libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

/* The wire format fixes the algorithms, so there is nothing for openssl.cnf to choose. */
#define INIT_OPTIONS                                                      \
	(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_SSL_STRINGS | \
	 OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS)

#define SYMBOL(name) { #name, (void **)&openssl.name },

struct openssl openssl;

static const struct symbol {
	const char *name;
	void **address;
} symbols[] = { OPENSSL_FUNCTIONS(SYMBOL) };

static bool find_symbols(void *library)
{
	for (size_t i = 0; i < sizeof(symbols) / sizeof(*symbols); i++) {
		*symbols[i].address = dlsym(library, symbols[i].name);
		if (!*symbols[i].address)
			return false;
	}
	return true;
}

int openssl_load(struct fault *fault)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);

	if (!library || !find_symbols(library))
		return fault_set(fault, QPLINK_REASON_NO_RESOURCES,
				 "a cluster key needs OpenSSL: %s", dlerror());
	if (!openssl.OPENSSL_init_ssl(INIT_OPTIONS, NULL))
		return fault_set(fault, QPLINK_REASON_NO_RESOURCES, "OpenSSL fails to start");
	return 0;
}

/* A segment that cannot be written is the same as its file, so nothing is lost. */
static int page_out(struct dl_phdr_info *object, size_t size, void *unused)
{
	const uintptr_t page_mask = (uintptr_t)getpagesize() - 1;

	if (!strstr(object->dlpi_name, "/libcrypto.so") && !strstr(object->dlpi_name, "/libssl.so"))
		return 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
			madvise((void *)(start & ~page_mask), segment->p_memsz, MADV_DONTNEED);
	}
	return 0;
}

void openssl_page_out(void)
{
	dl_iterate_phdr(page_out, NULL);
}
