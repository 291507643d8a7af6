// SPDX-License-Identifier: BSD-2-Clause
/* Makes a cluster key file, and takes one through a rotation. doc/security.md has its format. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/cli/command.h"
#include "lib/cli/output.h"

#define HEADER "qplink-keys 1\n"
#define FILE_MAX 4096
#define ID_DIGITS 8
#define SECRET_SIZE 32
#define KEY_LINE_SIZE (sizeof("key  \n") + ID_DIGITS + 2 * (size_t)SECRET_SIZE)

/* Lines that are not keys pass through unread: judging the file is the daemon's work. */
struct key_file {
	char text[FILE_MAX + KEY_LINE_SIZE + 1];
	char id[ID_DIGITS + 1]; /* of the key that was added or retired */
	struct stat status;
};

static int64_t add, retire;

static int fail(const char *path, const char *why)
{
	output_error("%s: %s", path, why);
	return EXIT_FAILURE;
}

static char *after_line(char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

/* The first line from here on that holds a key, whose id goes to @id; or NULL. */
static char *find_key(char *line, char id[ID_DIGITS + 1])
{
	for (; *line; line = after_line(line))
		if (sscanf(line + strspn(line, " \t"), "key%*[ \t]%8[0-9a-fA-F]", id) == 1)
			return line;
	return NULL;
}

static int count_keys(char *text)
{
	char id[ID_DIGITS + 1];
	int count = 0;

	for (char *line = find_key(text, id); line; line = find_key(after_line(line), id))
		count++;
	return count;
}

static bool append_key(struct key_file *file)
{
	char *end = file->text + strlen(file->text);
	struct {
		uint32_t id;
		uint8_t secret[SECRET_SIZE];
	} key;

	do {
		if (getrandom(&key, sizeof(key), 0) != sizeof(key))
			return false;
		snprintf(file->id, sizeof(file->id), "%08x", key.id);
	} while (!key.id || strcasestr(file->text, file->id));
	end += snprintf(end, KEY_LINE_SIZE, "%skey %s ", end[-1] == '\n' ? "" : "\n", file->id);
	for (size_t i = 0; i < SECRET_SIZE; i++)
		end += snprintf(end, 3, "%02x", key.secret[i]);
	snprintf(end, 2, "\n");
	return true;
}

static void remove_first_key(struct key_file *file)
{
	char *line = find_key(file->text, file->id);
	const char *rest = line ? after_line(line) : NULL;

	if (rest)
		memmove(line, rest, strlen(rest) + 1);
}

/* Takes over @fd, which is a new file at @path, and leaves none there on failure. */
static bool fill(int fd, const char *path, const struct key_file *file, const char *final_path)
{
	const bool done = dprintf(fd, "%s", file->text) == (int)strlen(file->text) && !fsync(fd) &&
			  (!final_path || (!fchown(fd, file->status.st_uid, file->status.st_gid) &&
					   !rename(path, final_path)));
	const int error = errno;

	close(fd);
	if (!done)
		unlink(path);
	errno = error;
	return done;
}

static int create(const char *path)
{
	struct key_file file = { .text = HEADER };
	const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
	const int fd = append_key(&file) ? open(path, flags, S_IRUSR | S_IWUSR) : -1;

	if (fd < 0 && errno == EEXIST)
		return fail(path, "it exists already; to change a cluster's key, see --add");
	if (fd < 0 || !fill(fd, path, &file, NULL))
		return fail(path, strerror(errno));
	output_line("Wrote key %s to %s.", file.id, path);
	output_line("Copy it to every host, for qplinkd's user alone, and set security.key_file.");
	return EXIT_SUCCESS;
}

/* Returns NULL, or why the file cannot be read. The lock lasts until @fd is closed. */
static const char *load(int fd, struct key_file *file)
{
	ssize_t size;

	if (flock(fd, LOCK_EX) || fstat(fd, &file->status))
		return strerror(errno);
	if (!file->status.st_nlink)
		return "it has just been replaced by someone else";
	size = S_ISREG(file->status.st_mode) ? read(fd, file->text, FILE_MAX + 1) : 0;
	if (size < 0)
		return strerror(errno);
	if (strncmp(file->text, HEADER, strlen(HEADER)) != 0 ||
	    strlen(file->text) != (size_t)size || size > FILE_MAX)
		return "it is not a key file of version 1";
	return NULL;
}

static const char *edit(struct key_file *file)
{
	const int keys = count_keys(file->text);

	if (retire) {
		if (keys < 2)
			return "it has no second key to carry on with; use --add first";
		remove_first_key(file);
		return NULL;
	}
	if (keys > 1)
		return "it has two keys already; finish that rotation with --retire first";
	if (!append_key(file))
		return strerror(errno);
	return strlen(file->text) > FILE_MAX ? "its comments leave no room for a key" : NULL;
}

/* A daemon that reloads meanwhile reads the whole of the old file or of the new. */
static const char *replace(const char *path, const struct key_file *file)
{
	char target[PATH_MAX], draft[PATH_MAX + sizeof(".XXXXXX")];
	int fd;

	if (!realpath(path, target))
		return strerror(errno);
	snprintf(draft, sizeof(draft), "%s.XXXXXX", target);
	fd = mkostemp(draft, O_CLOEXEC);
	return fd >= 0 && fill(fd, draft, file, target) ? NULL : strerror(errno);
}

static int rotate(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct key_file file = { 0 };
	const char *trouble;

	if (fd < 0)
		return fail(path, strerror(errno));
	trouble = load(fd, &file);
	if (!trouble)
		trouble = edit(&file);
	if (!trouble)
		trouble = replace(path, &file);
	close(fd);
	if (trouble)
		return fail(path, trouble);
	output_line(add ? "Added key %s to %s." : "Retired key %s from %s.", file.id, path);
	output_line("Copy it to every host and reload each qplinkd%s.",
		    add ? "; only then use --retire" : "");
	return EXIT_SUCCESS;
}

static int keygen(const struct command *command, char **operands)
{
	if (add && retire)
		return usage_error(command, "--add and --retire are two steps; give one of them");
	return add || retire ? rotate(operands[0]) : create(operands[0]);
}

static const struct command_option options[] = {
	{ "add", OPTION_FLAG, &add, 0, 0, "Add a new key beside the one in FILE" },
	{ "retire", OPTION_FLAG, &retire, 0, 0, "Remove the older of the two keys in FILE" },
	{ 0 },
};

const struct command keygen_command = {
	.name = "keygen",
	.operands = "FILE",
	.operands_min = 1,
	.operands_max = 1,
	.summary = "Make a cluster key, or rotate one",
	.details =
		"Without an option, FILE must not exist. To rotate: --add, copy FILE to every host\n"
		"and reload each qplinkd; then --retire, copy and reload again.",
	.options = options,
	.run = keygen,
};
