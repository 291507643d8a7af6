/* SPDX-License-Identifier: BSD-2-Clause */
/* The cluster's keys, and the file that holds them. doc/security.md has its format. */
#ifndef DAEMON_SECURITY_KEYRING_H
#define DAEMON_SECURITY_KEYRING_H

#include "proto/base/fault.h"
#include "proto/codec/refusal.h"

/* These fail with a cause that quotes nothing from the file. An empty @path gives no keys. */
int keyring_load(struct keyring *keyring, const char *path, struct fault *fault);
int keyring_parse(struct keyring *keyring, const char *text, size_t size, struct fault *fault);

/* Returns NULL if no key has that id, as none has the id 0. */
const struct key *keyring_find(const struct keyring *keyring, uint32_t id);

/* Whether the ring has a key with this id and secret. "No key" is accepted by an empty ring. */
bool keyring_accepts(const struct keyring *keyring, const struct key *key);

struct key_ids keyring_ids(const struct keyring *keyring);

struct key_ids_text {
	char text[32];
};

/* "key 1a2b3c4d", "keys 1a2b3c4d and 5e6f7a8b" or "no key". */
struct key_ids_text key_ids_text(const struct key_ids *keys);

#endif
