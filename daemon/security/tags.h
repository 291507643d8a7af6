/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Authenticates the datagrams exchanged with one peer. Each TLS channel yields a session: a name,
 * and a key for each direction. Sessions outlive their channels.
 *
 * The two ends never adopt a session at the same instant, and one of them may miss it altogether.
 * So each keeps two, a datagram names the one that it uses, and each end sends with the one that
 * it last adopted or heard.
 */
#ifndef DAEMON_SECURITY_TAGS_H
#define DAEMON_SECURITY_TAGS_H

#include "daemon/security/tls.h"
#include "proto/base/replay.h"

#define SESSION_NAME_SIZE 4
#define SESSION_KEY_SIZE 16

/* The bytes that both ends export from their TLS channel. */
struct session_secret {
	uint8_t name[SESSION_NAME_SIZE];
	uint8_t keys[2][SESSION_KEY_SIZE]; /* the first is for what the dialler sends */
};

struct session {
	struct key origin; /* the cluster key that its channel proved; with none, it is unused */
	struct session_secret secret;
	uint8_t sends_with, checks_with; /* indexes of its keys */
	struct replay_window window;
};

/* The sessions with one peer. It starts zeroed. Datagrams are sent with @current. */
struct sessions {
	struct session current, other;
};

enum session_role {
	SESSION_DIALLER,
	SESSION_ACCEPTOR,
	SESSION_LOOPBACK, /* both ends are this daemon */
};

/* Derives a channel's session. */
bool session_export(struct session *session, struct tls *tls, const struct key *origin,
		    enum session_role role);

/* Makes it current. Do this only once for a channel, as its replay window starts empty. */
void sessions_adopt(struct sessions *sessions, const struct session *session);

/* Sends with this session from now on, if it is one of the two. */
void sessions_prefer(struct sessions *sessions, const struct session *session);

/* Forgets those whose cluster key is no longer on the ring. */
void sessions_withdraw(struct sessions *sessions, const struct keyring *keyring);

static inline bool sessions_exist(const struct sessions *sessions)
{
	return sessions->current.origin.id != 0;
}

/* A tagger holds OpenSSL's state for computing tags. tagger_free() accepts NULL. */
struct tagger *tagger_new(struct fault *fault);
void tagger_free(struct tagger *tagger);

/* Fills in the last DATAGRAM_TAG_SIZE of @size bytes. */
bool tag_write(struct tagger *tagger, const struct sessions *sessions, uint8_t *datagram,
	       size_t size);

enum tag_verdict {
	TAG_GOOD,
	TAG_UNKNOWN_SESSION,
	TAG_ALTERED,
	TAG_REPLAYED,
};

/* Only a good datagram changes anything. @tagger may be NULL if there are no sessions. */
enum tag_verdict tag_check(struct tagger *tagger, struct sessions *sessions,
			   const uint8_t *datagram, size_t size, uint64_t sequence);

#endif
