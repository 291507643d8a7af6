/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a daemon can be reached: an IP address and port, or a service QP on the fabric. */
#ifndef PROTO_BASE_ADDRESS_H
#define PROTO_BASE_ADDRESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#define GID_SIZE 16
#define LID_UNICAST_MAX 0xbfff
#define QPN_MAX 0xffffffU

enum address_kind {
	ADDRESS_NONE = 0,
	ADDRESS_IP = 1,
	ADDRESS_GID = 2,
	ADDRESS_LID = 3,
};

/* Has no padding, and unused fields are zero, so it can be compared and hashed as bytes. */
struct address {
	uint8_t bytes[GID_SIZE]; /* a GID or IP address; IPv4 is mapped, as in a RoCE v2 GID */
	union {
		uint32_t scope; /* IP: the interface of a link-local address */
		uint32_t qpn;
	};
	union {
		uint16_t port; /* IP: 0 stands for the daemon's network.port */
		uint16_t lid;
	};
	uint16_t kind; /* enum address_kind */
};

#define ADDRESS_LIST_MAX 32

struct address_list {
	uint32_t count;
	struct address items[ADDRESS_LIST_MAX];
};

/* Whether @pattern is @ip, or the wildcard of its family: 0.0.0.0 or ::. */
bool ip_covers(const uint8_t pattern[GID_SIZE], const uint8_t ip[GID_SIZE]);

bool ip_is_loopback(const uint8_t ip[GID_SIZE]);
bool ip_is_wildcard(const uint8_t ip[GID_SIZE]);

struct address_text {
	char text[72];
};

/* These return text by value, for use in an argument list: address_text(&to).text. */
struct address_text address_text(const struct address *address);
struct address_text gid_text(const uint8_t gid[GID_SIZE]);

/*
 * Reads gid/GID/QPN or lid/LID/QPN, numbers in decimal or with 0x. Returns 0, -EINVAL if
 * the text starts like one of them but is malformed, or -ENOENT if it is something else.
 */
int address_parse_fabric(struct address *address, const char *text);

/* Returns false unless the family is AF_INET or AF_INET6. */
bool address_from_socket(struct address *address, const struct sockaddr *socket);
socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *socket);

bool address_equal(const struct address *a, const struct address *b);
bool address_is_fabric(const struct address *address);
bool gid_is_ipv4(const uint8_t gid[GID_SIZE]);
bool gid_is_link_local(const uint8_t gid[GID_SIZE]);

#endif
