// SPDX-License-Identifier: BSD-2-Clause
/* qplink run: becomes a librdmacm program, with the preload in librdmacm's place. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <qplink.h>

#include "lib/cli/command.h"
#include "lib/cli/output.h"

#define PRELOAD "libqplink-rdmacm.so"

/* As in the shell. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/*
 * The preload belongs with the libqplink that this process has loaded, wherever that has been put:
 * in an installed tree, in one flat folder, or in the build's own.
 */
static char *find_beside_library(void)
{
	static const char *const places[] = { PACKAGE, ".", "../rdmacm/.libs" };
	char path[PATH_MAX];
	const char *slash;
	char *found = NULL;
	Dl_info library;

	if (!dladdr(qplink_version(), &library))
		return NULL;
	slash = strrchr(library.dli_fname, '/');
	for (size_t i = 0; slash && !found && i < ARRAY_SIZE(places); i++) {
		snprintf(path, sizeof(path), "%.*s/%s/" PRELOAD, (int)(slash - library.dli_fname),
			 library.dli_fname, places[i]);
		found = realpath(path, NULL);
	}
	return found;
}

static int64_t transport;

/* Either part may be empty. */
static bool set_list(const char *variable, const char *first, const char *second)
{
	char *list;
	bool is_set = asprintf(&list, "%s%s%s", first, *first && *second ? ":" : "", second) >= 0;

	if (is_set) {
		is_set = !setenv(variable, list, 1);
		free(list);
	}
	if (!is_set)
		output_error("cannot set %s: %s", variable, strerror(errno));
	return is_set;
}

static bool add_preload(const char *path)
{
	char folder[PATH_MAX + sizeof("/rdmacm")];

	/* The loader would warn, and then run the program over the kernel's manager. */
	if (strpbrk(path, " :")) {
		output_error("cannot preload %s: its path has a space or a colon", path);
		return false;
	}
	if (access(path, R_OK)) {
		output_error("cannot preload %s: %s", path, strerror(errno));
		return false;
	}
	/* There it has librdmacm's name, for a program that takes the calls from dlopen(). */
	snprintf(folder, sizeof(folder), "%.*s/rdmacm", (int)(strrchr(path, '/') - path), path);
	if (!access(folder, X_OK) &&
	    !set_list("LD_LIBRARY_PATH", folder, getenv("LD_LIBRARY_PATH") ?: ""))
		return false;
	/* It comes last, because a sanitizer's runtime has to come first. */
	return set_list("LD_PRELOAD", getenv("LD_PRELOAD") ?: "", path);
}

static int run(const struct command *command, char **operands)
{
	char *found = find_beside_library();
	const bool added = add_preload(found ?: PKGLIBDIR "/" PRELOAD);
	int error;

	free(found);
	if (transport == QPLINK_TRANSPORT_SCM || transport == QPLINK_TRANSPORT_UCM)
		return usage_error(command, "run takes the transports tcp, ud and cm");
	if (!added ||
	    (transport && !set_list("QPLINK_TRANSPORT",
				    qplink_transport_name((enum qplink_transport)transport), "")))
		return EXIT_FAILURE;
	execvp(operands[0], operands);
	error = errno;
	output_error("cannot run %s: %s", operands[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static const struct command_option run_options[] = {
	{ "transport", OPTION_TRANSPORT, &transport,
	  .help = "tcp, ud or cm (default: the daemon's)" },
	{ NULL },
};

const struct command run_command = {
	.name = "run",
	.operands = "PROGRAM [ARGUMENT]...",
	.operands_min = 1,
	.operands_max = OPERANDS_REST,
	.summary = "Run an unmodified librdmacm program over qplink",
	.details =
		"With --transport cm it calls hosts that have only the kernel's manager, and takes\n"
		"callers of both kinds. The exit status is the program's, or 127 if it is not found\n"
		"and 126 if it cannot be run.",
	.options = run_options,
	.run = run,
};
