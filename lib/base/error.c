// SPDX-License-Identifier: BSD-2-Clause
/* The calling thread's last error, the names of constants, and checks on arguments. */
#include "lib/base/error.h"

#include <qplink.h>
#include <string.h>
#include <sys/param.h>

/* No release's struct will be larger, so this much means that its size was never set. */
#define STRUCT_SIZE_MAX 4096

struct fault *last_fault(void)
{
	static _Thread_local struct fault last;

	return &last;
}

enum qplink_reason qplink_last_reason(void)
{
	return last_fault()->reason;
}

const char *qplink_last_message(void)
{
	return last_fault()->text;
}

const char *qplink_reason_name(enum qplink_reason reason)
{
	return reason_name(reason);
}

int qplink_reason_errno(enum qplink_reason reason)
{
	return reason_errno(reason);
}

const char *qplink_transport_name(enum qplink_transport transport)
{
	return transport_name(transport);
}

const char *qplink_path_state_name(enum qplink_path_state state)
{
	return path_state_name(state);
}

const char *qplink_drive_name(enum qplink_drive drive)
{
	return drive_name(drive);
}

const char *qplink_version(void)
{
	return PACKAGE_VERSION;
}

static size_t stated_size(const void *object)
{
	return *(const size_t *)object;
}

int result_check(const void *result, const char *what)
{
	if (!result)
		return fail_null(what);
	if (stated_size(result) < sizeof(size_t) || stated_size(result) > STRUCT_SIZE_MAX)
		return fail(INVALID, "set the size field of %s to the size of the struct", what);
	return 0;
}

void result_write(void *result, const void *full, size_t size)
{
	const size_t room = stated_size(result);

	memcpy(result, full, MIN(room, size));
	if (room > size)
		memset((char *)result + size, 0, room - size);
	memcpy(result, &room, sizeof(room));
}

int options_copy(void *options, size_t size, const void *given)
{
	int error;

	memset(options, 0, size);
	if (!given)
		return 0;
	error = result_check(given, "the options");
	if (error)
		return error;
	for (size_t at = size; at < stated_size(given); at++)
		if (((const char *)given)[at])
			return fail(INVALID, "the options use a field that libqplink %s lacks",
				    PACKAGE_VERSION);
	memcpy(options, given, MIN(size, stated_size(given)));
	return 0;
}

int flags_check(uint64_t flags, uint64_t known_flags)
{
	if (flags & ~known_flags)
		return fail(INVALID, "the options use a flag that libqplink %s lacks",
			    PACKAGE_VERSION);
	return 0;
}

int name_read(char *name, size_t capacity, const char *given, const char *what)
{
	size_t length;

	if (!given)
		return 0;
	length = strlen(given);
	if (!length || length >= capacity)
		return fail(INVALID, "%s must have 1 to %zu bytes, not %zu", what, capacity - 1,
			    length);
	memcpy(name, given, length + 1);
	return 0;
}
