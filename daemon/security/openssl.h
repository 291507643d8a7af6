/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * OpenSSL, loaded when a key is first set. Linking it would cost every daemon megabytes of memory
 * and its relocation at each start, with a key or without.
 */
#ifndef DAEMON_SECURITY_OPENSSL_H
#define DAEMON_SECURITY_OPENSSL_H

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "proto/fault.h"

#if OPENSSL_VERSION_MAJOR < 3
#error "qplinkd needs OpenSSL 3 or later"
#endif

/* clang-format off */
#define OPENSSL_FUNCTIONS(X) \
	X(BIO_clear_flags) X(BIO_get_data) X(BIO_meth_free) X(BIO_meth_new) X(BIO_meth_set_ctrl) \
	X(BIO_meth_set_read_ex) X(BIO_meth_set_write_ex) X(BIO_new) X(BIO_set_data) \
	X(BIO_set_flags) X(BIO_set_init) \
	X(CRYPTO_memcmp) X(ERR_clear_error) X(ERR_get_error) X(OPENSSL_init_ssl) \
	X(EVP_MAC_CTX_free) X(EVP_MAC_CTX_new) X(EVP_MAC_fetch) X(EVP_MAC_final) X(EVP_MAC_free) \
	X(EVP_MAC_init) X(EVP_MAC_update) \
	X(SSL_CIPHER_find) X(SSL_CTX_ctrl) X(SSL_CTX_free) X(SSL_CTX_new) \
	X(SSL_CTX_set_ciphersuites) X(SSL_CTX_set_num_tickets) \
	X(SSL_CTX_set_psk_find_session_callback) X(SSL_CTX_set_psk_use_session_callback) \
	X(SSL_set_verify) X(SSL_CTX_clear_options) \
	X(SSL_SESSION_free) X(SSL_SESSION_new) X(SSL_SESSION_set1_master_key) \
	X(SSL_SESSION_set_cipher) X(SSL_SESSION_set_protocol_version) \
	X(SSL_do_handshake) X(SSL_export_keying_material) X(SSL_free) X(SSL_get_error) \
	X(SSL_get_rbio) X(SSL_new) X(SSL_read_ex) X(SSL_session_reused) X(SSL_set_accept_state) \
	X(SSL_set_bio) X(SSL_set_connect_state) X(SSL_write_ex) X(TLS_method)
/* clang-format on */

#define OPENSSL_POINTER(name) __typeof__(name) *(name);

extern struct openssl {
	OPENSSL_FUNCTIONS(OPENSSL_POINTER)
} openssl;

/* Fills in the pointers above. The library stays loaded. */
int openssl_load(struct fault *fault);

/* Gives back the pages of code and tables that its set-up has touched. Those in use return. */
void openssl_page_out(void);

#endif
