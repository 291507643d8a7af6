// SPDX-License-Identifier: BSD-2-Clause
/* Reads the key file, and refuses one that is not private. */
#include "daemon/security/keyring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define invalid(fault, ...) fault_set(fault, QPLINK_REASON_INVALID, __VA_ARGS__)

int keyring_parse(struct keyring *keyring, const char *text, size_t size, struct fault *fault)
{
	struct key_file file;
	const bool is_good = key_file_parse(&file, text, size);

	*keyring = file.keyring;
	explicit_bzero(&file.keyring, sizeof(file.keyring));
	return is_good ? 0 : invalid(fault, "%s", file.problem);
}

/* systemd leaves a credential to root and lets us in by an ACL, whose mask shows as the group's. */
static bool is_credential(const char *path, const struct stat *status)
{
	const char *folder = getenv("CREDENTIALS_DIRECTORY");
	const char *name = strrchr(path, '/');

	return folder && name && !status->st_uid && strlen(folder) == (size_t)(name - path) &&
	       !strncmp(path, folder, strlen(folder));
}

static int check_privacy(int fd, const char *path, struct fault *fault)
{
	mode_t forbidden = S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH;
	struct stat status;

	if (fstat(fd, &status))
		return invalid(fault, "%s", strerror(errno));
	if (!S_ISREG(status.st_mode))
		return invalid(fault, "it is not a regular file");
	if (is_credential(path, &status))
		forbidden &= ~(mode_t)S_IRGRP;
	if (status.st_mode & forbidden)
		return invalid(fault,
			       "others can read or change it (mode %04o); give it mode 0600, with "
			       "qplinkd's user as its owner",
			       status.st_mode & ~(mode_t)S_IFMT);
	return 0;
}

static int read_keys(struct keyring *keyring, int fd, struct fault *fault)
{
	char text[KEY_FILE_MAX + 1];
	const ssize_t size = read(fd, text, sizeof(text));
	const int error = size < 0 ? invalid(fault, "%s", strerror(errno)) :
				     keyring_parse(keyring, text, (size_t)size, fault);

	explicit_bzero(text, sizeof(text));
	return error;
}

int keyring_load(struct keyring *keyring, const char *path, struct fault *fault)
{
	struct fault cause;
	int fd, error;

	*keyring = (struct keyring){ 0 };
	if (!path[0])
		return 0;
	/* Without O_NONBLOCK, a FIFO would stop the daemon. */
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0) {
		error = invalid(&cause, "uid %u cannot open it: %s", geteuid(), strerror(errno));
	} else {
		error = check_privacy(fd, path, &cause);
		if (!error)
			error = read_keys(keyring, fd, &cause);
		close(fd);
	}
	return error ? invalid(fault, "cannot use the key file %s: %s", path, cause.text) : 0;
}

const struct key *keyring_find(const struct keyring *keyring, uint32_t id)
{
	for (size_t i = 0; id && i < KEYS_MAX; i++)
		if (keyring->keys[i].id == id)
			return &keyring->keys[i];
	return NULL;
}

bool keyring_accepts(const struct keyring *keyring, const struct key *key)
{
	const struct key *ours = keyring_find(keyring, key->id);

	if (!key->id)
		return !keyring->keys[0].id;
	return ours && !memcmp(ours->secret, key->secret, sizeof(key->secret));
}

struct key_ids keyring_ids(const struct keyring *keyring)
{
	return (struct key_ids){ { keyring->keys[0].id, keyring->keys[1].id } };
}

struct key_ids_text key_ids_text(const struct key_ids *keys)
{
	struct key_ids_text out = { "no key" };

	if (keys->ids[1])
		snprintf(out.text, sizeof(out.text), "keys %08x and %08x", keys->ids[0],
			 keys->ids[1]);
	else if (keys->ids[0])
		snprintf(out.text, sizeof(out.text), "key %08x", keys->ids[0]);
	return out;
}
