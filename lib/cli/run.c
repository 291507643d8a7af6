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

/* It comes last, because a sanitizer's runtime has to come first. */
static bool add_preload(const char *path)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	char *list;
	bool added;

	/* The loader would warn, and then run the program over the kernel's manager. */
	if (strpbrk(path, " :")) {
		output_error("cannot preload %s: its path has a space or a colon", path);
		return false;
	}
	if (access(path, R_OK) || asprintf(&list, "%s%s%s", others, *others ? ":" : "", path) < 0) {
		output_error("cannot preload %s: %s", path, strerror(errno));
		return false;
	}
	added = !setenv("LD_PRELOAD", list, 1);
	if (!added)
		output_error("cannot set LD_PRELOAD: %s", strerror(errno));
	free(list);
	return added;
}

static int run(const struct command *command, char **operands)
{
	char *found = find_beside_library();
	const bool added = add_preload(found ?: PKGLIBDIR "/" PRELOAD);
	int error;

	free(found);
	if (!added)
		return EXIT_FAILURE;
	execvp(operands[0], operands);
	error = errno;
	output_error("cannot run %s: %s", operands[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

const struct command run_command = {
	.name = "run",
	.operands = "PROGRAM [ARGUMENT]...",
	.operands_min = 1,
	.operands_max = OPERANDS_REST,
	.summary = "Run an unmodified librdmacm program over qplink",
	.details =
		"Both ends must use qplink: the program cannot reach one that uses the kernel's\n"
		"manager, nor a kernel service such as NVMe-oF or NFS. The exit status is the\n"
		"program's, or 127 if it is not found and 126 if it cannot be run.",
	.run = run,
};
