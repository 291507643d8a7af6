// SPDX-License-Identifier: BSD-2-Clause
/* TLS 1.3 with a pre-shared key, on OpenSSL. A BIO of our own reads and writes memory buffers. */
#include "daemon/security/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A pre-shared key belongs to one hash. This suite is also fast with no help from the CPU. */
#define SUITE "TLS_CHACHA20_POLY1305_SHA256"
#define SUITE_CODE ((const uint8_t[]){ 0x13, 0x03 })
#define GROUPS "X25519"

/* The wire format fixes the algorithms, so there is nothing for openssl.cnf to choose. */
#define INIT_OPTIONS                                                      \
	(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_SSL_STRINGS | \
	 OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS)

/* What a peer may make us buffer before it has proved anything. */
#define HANDSHAKE_MESSAGE_MAX 4096

struct tls_context {
	SSL_CTX *ssl;
	BIO_METHOD *buffers;
};

struct tls {
	SSL *ssl;
	struct key key;
	uint8_t identity[KEY_OFFER_SIZE];

	/* The BIO's buffers, which are valid only during a call. */
	struct wire *in;
	struct evbuffer *out;
};

static int buffers_read(BIO *bio, char *data, size_t size, size_t *done)
{
	struct tls *tls = BIO_get_data(bio);

	BIO_clear_retry_flags(bio);
	*done = tls->in ? MIN(size, wire_left(tls->in)) : 0;
	if (*done)
		wire_raw(tls->in, data, *done);
	else
		BIO_set_retry_read(bio);
	return *done > 0;
}

static int buffers_write(BIO *bio, const char *data, size_t size, size_t *done)
{
	const struct tls *tls = BIO_get_data(bio);

	*done = size;
	return !evbuffer_add(tls->out, data, size);
}

static long buffers_control(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

static struct tls *tls_of(const SSL *ssl)
{
	return BIO_get_data(SSL_get_rbio(ssl));
}

/* OpenSSL takes a pre-shared key in the form of a session to resume. */
static SSL_SESSION *session_for(SSL *ssl)
{
	const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, SUITE_CODE);
	SSL_SESSION *session = SSL_SESSION_new();

	if (session && cipher && SSL_SESSION_set_cipher(session, cipher) &&
	    SSL_SESSION_set1_master_key(session, tls_of(ssl)->key.secret, KEY_SECRET_SIZE) &&
	    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		return session;
	SSL_SESSION_free(session);
	return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *hash, const uint8_t **identity, size_t *size,
		     SSL_SESSION **session)
{
	*identity = tls_of(ssl)->identity;
	*size = KEY_OFFER_SIZE;
	*session = session_for(ssl);
	return *session != NULL;
}

/* The key was chosen by the identity already, and OpenSSL checks the proof that comes with it. */
static int find_key(SSL *ssl, const uint8_t *identity, size_t size, SSL_SESSION **session)
{
	*session = session_for(ssl);
	return *session != NULL;
}

struct tls *tls_new(struct tls_context *context, const struct key *key, const struct key_ids *offer)
{
	struct tls *tls = calloc(1, sizeof(*tls));
	BIO *bio;

	if (!tls)
		return NULL;
	tls->key = *key;
	tls->ssl = SSL_new(context->ssl);
	bio = tls->ssl ? BIO_new(context->buffers) : NULL;
	if (!bio) {
		tls_free(tls);
		return NULL;
	}
	BIO_set_data(bio, tls);
	BIO_set_init(bio, 1);
	SSL_set_bio(tls->ssl, bio, bio);
	if (offer) {
		key_offer_encode(tls->identity, offer);
		/* No authority is loaded, so no certificate passes. */
		SSL_set_verify(tls->ssl, SSL_VERIFY_PEER, NULL);
		SSL_set_connect_state(tls->ssl);
	} else {
		SSL_set_accept_state(tls->ssl);
	}
	return tls;
}

void tls_free(struct tls *tls)
{
	if (!tls)
		return;
	SSL_free(tls->ssl);
	explicit_bzero(tls, sizeof(*tls));
	free(tls);
}

static void begin_call(struct tls *tls, struct wire *in, struct evbuffer *out)
{
	tls->in = in;
	tls->out = out;
	/* One channel's error would otherwise be read as the next one's. */
	ERR_clear_error();
}

static bool wants_input(const struct tls *tls, int result)
{
	return SSL_get_error(tls->ssl, result) == SSL_ERROR_WANT_READ;
}

enum tls_progress tls_handshake(struct tls *tls, struct wire *in, struct evbuffer *out)
{
	int result;

	begin_call(tls, in, out);
	result = SSL_do_handshake(tls->ssl);
	if (result != 1)
		return wants_input(tls, result) ? TLS_UNFINISHED : TLS_FAILED;
	/* A peer that passed over the key, for a certificate, has proved nothing. */
	return SSL_session_reused(tls->ssl) ? TLS_ESTABLISHED : TLS_FAILED;
}

bool tls_decrypt(struct tls *tls, struct wire *in, struct wire *plain, struct evbuffer *out)
{
	begin_call(tls, in, out);
	while (wire_left(plain)) {
		size_t size;

		if (!SSL_read_ex(tls->ssl, plain->out + plain->at, wire_left(plain), &size))
			return wants_input(tls, 0);
		plain->at += size;
	}
	return true;
}

bool tls_encrypt(struct tls *tls, struct evbuffer *plain, struct evbuffer *out)
{
	begin_call(tls, NULL, out);
	while (evbuffer_get_length(plain)) {
		size_t size = MIN(evbuffer_get_length(plain), SSL3_RT_MAX_PLAIN_LENGTH);
		const uint8_t *data = evbuffer_pullup(plain, (ssize_t)size);

		if (!data || !SSL_write_ex(tls->ssl, data, size, &size))
			return false;
		evbuffer_drain(plain, size);
	}
	return true;
}

bool tls_export(struct tls *tls, const char *label, void *secret, size_t size)
{
	return SSL_export_keying_material(tls->ssl, secret, size, label, strlen(label), NULL, 0,
					  0) == 1;
}

static bool configure(SSL_CTX *ssl)
{
	SSL_CTX_set_psk_use_session_callback(ssl, offer_key);
	SSL_CTX_set_psk_find_session_callback(ssl, find_key);
	SSL_CTX_clear_options(ssl, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
	SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_max_cert_list(ssl, HANDSHAKE_MESSAGE_MAX);
	SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
	return SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION) &&
	       SSL_CTX_set1_groups_list(ssl, wire_for_writing(GROUPS)) &&
	       SSL_CTX_set_ciphersuites(ssl, SUITE) && SSL_CTX_set_num_tickets(ssl, 0);
}

static bool set_up(struct tls_context *context)
{
	context->ssl = SSL_CTX_new(TLS_method());
	context->buffers = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "qplink");
	return context->ssl && context->buffers && configure(context->ssl) &&
	       BIO_meth_set_read_ex(context->buffers, buffers_read) &&
	       BIO_meth_set_write_ex(context->buffers, buffers_write) &&
	       BIO_meth_set_ctrl(context->buffers, buffers_control);
}

#define SELF_TEST_SIZE 2048

/* Moves what one side has sent into @bytes, for the other to read. */
static struct wire take_sent(struct evbuffer *sent, uint8_t bytes[2 * SELF_TEST_SIZE])
{
	const int size = evbuffer_remove(sent, bytes, 2 * (size_t)SELF_TEST_SIZE);

	return wire_reader(bytes, (size_t)MAX(size, 0));
}

static bool exchange_message(struct tls *const ends[2], struct evbuffer *plain,
			     struct evbuffer *sent)
{
	uint8_t bytes[2 * SELF_TEST_SIZE], message[SELF_TEST_SIZE] = { 0 };
	struct wire in, received = wire_writer(message, sizeof(message));
	enum tls_progress progress = TLS_UNFINISHED;

	for (size_t turn = 0; turn < 4 && progress != TLS_FAILED; turn++) {
		in = take_sent(sent, bytes);
		progress = tls_handshake(ends[turn % 2], &in, sent);
	}
	if (progress != TLS_ESTABLISHED || !tls_export(ends[0], "self-test", bytes, 1) ||
	    evbuffer_add(plain, message, sizeof(message)) || !tls_encrypt(ends[0], plain, sent))
		return false;
	in = take_sent(sent, bytes);
	return tls_decrypt(ends[1], &in, &received, sent) && !wire_left(&received);
}

/* This also makes OpenSSL load its algorithms now, so that the first peer need not wait. */
static bool self_test(struct tls_context *context)
{
	const struct key key = { .id = 1 };
	struct tls *const ends[2] = { tls_new(context, &key, &(struct key_ids){ { key.id } }),
				      tls_new(context, &key, NULL) };
	struct evbuffer *plain = evbuffer_new(), *sent = evbuffer_new();
	const bool works =
		ends[0] && ends[1] && plain && sent && exchange_message(ends, plain, sent);

	tls_free(ends[0]);
	tls_free(ends[1]);
	if (plain)
		evbuffer_free(plain);
	if (sent)
		evbuffer_free(sent);
	return works;
}

struct tls_context *tls_context_new(struct fault *fault)
{
	struct tls_context *context = calloc(1, sizeof(*context));

	if (context && OPENSSL_init_ssl(INIT_OPTIONS, NULL) && set_up(context) &&
	    self_test(context))
		return context;
	fault_set(fault, QPLINK_REASON_NO_RESOURCES,
		  "OpenSSL cannot do TLS 1.3 with " SUITE " and " GROUPS
		  ", as in FIPS mode; `openssl errstr %08lX` says why",
		  ERR_get_error());
	tls_context_free(context);
	return NULL;
}

void tls_context_free(struct tls_context *context)
{
	if (!context)
		return;
	SSL_CTX_free(context->ssl);
	BIO_meth_free(context->buffers);
	free(context);
}
