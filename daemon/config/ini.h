/* SPDX-License-Identifier: BSD-2-Clause */
/* INI text as a sequence of section headers and settings, each with its line number. */
#ifndef DAEMON_CONFIG_INI_H
#define DAEMON_CONFIG_INI_H

#include "daemon/config/settings.h"

#define INI_SIZE_MAX 1048576

/* The place being read, for error messages. */
struct ini_place {
	const char *source;
	unsigned int line; /* 0 where there are no lines */
	struct settings_error *error;
};

/* A handler that returns false, after ini_fail(), ends the reading. */
struct ini_handlers {
	bool (*section)(void *context, const char *header);
	bool (*setting)(void *context, const char *key, const char *value);
};

/* Keeps @place->line at the line that a handler is called for. */
bool ini_read(struct ini_place *place, const char *text, size_t size,
	      const struct ini_handlers *handlers, void *context);

/* Records an error at the place, and returns false. */
bool ini_fail(const struct ini_place *place, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Cuts off the spaces at both ends, in place. */
char *ini_trim(char *text);

#endif
