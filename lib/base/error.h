/* SPDX-License-Identifier: BSD-2-Clause */
/* The calling thread's last error, and the checks on arguments that every call shares. */
#ifndef LIB_BASE_ERROR_H
#define LIB_BASE_ERROR_H

#include "proto/base/fault.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

struct fault *last_fault(void);

/* Each records why a call failed, and yields its negative errno. */
#define fail(reason, ...) negative(fault_set(last_fault(), QPLINK_REASON_##reason, __VA_ARGS__))
#define fail_as(error, reason, ...) ((void)fail(reason, __VA_ARGS__), -(error))
#define fail_no_memory() fail_as(ENOMEM, NO_RESOURCES, "out of memory")
#define fail_null(what) fail_as(EINVAL, INVALID, "%s is NULL", what)

/* A failure stays one, even if its reason is NONE. */
static inline int negative(int error)
{
	return error < 0 ? error : -EIO;
}

/* The negative errno of the failure that was recorded last. */
static inline int last_error(void)
{
	return negative(-reason_errno(last_fault()->reason));
}

/* Copies the caller's options, which may be NULL or of another release's size. */
int options_copy(void *options, size_t size, const void *given);
int flags_check(uint64_t flags, uint64_t known_flags);

/* Does both, and yields 0 or a negative errno. */
#define read_options(options, given, known_flags)           \
	(options_copy(options, sizeof(*(options)), given) ? \
		 last_error() :                             \
		 flags_check((options)->flags, known_flags))

/* Checks, and later fills, a struct of the caller's that starts with its size. */
int result_check(const void *result, const char *what);
void result_write(void *result, const void *full, size_t size);

/* Copies a name of 1 to @capacity - 1 bytes. NULL leaves @name as it is. */
int name_read(char *name, size_t capacity, const char *given, const char *what);

#endif
