/* SPDX-License-Identifier: BSD-2-Clause */
/* IP subnets, over the 16-byte addresses of proto/base/address.h, in which IPv4 is mapped. */
#ifndef DAEMON_CONFIG_SUBNET_H
#define DAEMON_CONFIG_SUBNET_H

#include "proto/base/address.h"

#define SUBNET_LIST_MAX 256

struct subnet {
	uint8_t bytes[GID_SIZE];
	uint8_t prefix; /* of all 128 bits, so an IPv4 /24 has 120 */
};

struct subnet_list {
	uint32_t count;
	struct subnet items[SUBNET_LIST_MAX];
};

/* Reads a numeric IPv4 or IPv6 address. */
bool ip_parse(uint8_t bytes[GID_SIZE], const char *text);
struct address_text ip_text(const uint8_t bytes[GID_SIZE]);

/* Reads ADDRESS or ADDRESS/PREFIX. Bits after the prefix must be zero. */
bool subnet_parse(struct subnet *subnet, const char *text);
struct address_text subnet_text(const struct subnet *subnet);

/* The subnet that holds an address. @length is as routes have it, so at most 32 for IPv4. */
struct subnet subnet_around(const uint8_t bytes[GID_SIZE], uint8_t length);

/* An IPv6 subnet, even ::/0, holds no IPv4 address. */
bool subnet_match(const struct subnet *subnet, const uint8_t bytes[GID_SIZE]);

/* An empty list matches nothing. */
bool subnet_list_match(const struct subnet_list *list, const uint8_t bytes[GID_SIZE]);

#endif
