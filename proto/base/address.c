// SPDX-License-Identifier: BSD-2-Clause
/* Converts addresses to and from text and socket addresses. */
#include "proto/base/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint8_t ipv4_prefix[12] = { [10] = 0xff, 0xff };

bool gid_is_ipv4(const uint8_t gid[GID_SIZE])
{
	return !memcmp(gid, ipv4_prefix, sizeof(ipv4_prefix));
}

bool gid_is_link_local(const uint8_t gid[GID_SIZE])
{
	return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

bool address_equal(const struct address *a, const struct address *b)
{
	return a->kind == b->kind && a->port == b->port && a->scope == b->scope &&
	       !memcmp(a->bytes, b->bytes, GID_SIZE);
}

bool address_is_fabric(const struct address *address)
{
	return address->kind == ADDRESS_GID || address->kind == ADDRESS_LID;
}

struct address_text gid_text(const uint8_t gid[GID_SIZE])
{
	struct address_text out;

	inet_ntop(AF_INET6, gid, out.text, sizeof(out.text));
	return out;
}

static void ip_text(const struct address *address, struct address_text *out)
{
	const bool ipv4 = gid_is_ipv4(address->bytes);
	char ip[INET6_ADDRSTRLEN];

	inet_ntop(ipv4 ? AF_INET : AF_INET6, address->bytes + (ipv4 ? sizeof(ipv4_prefix) : 0), ip,
		  sizeof(ip));
	if (address->port)
		snprintf(out->text, sizeof(out->text), ipv4 ? "%s:%u" : "[%s]:%u", ip,
			 address->port);
	else
		snprintf(out->text, sizeof(out->text), "%s", ip);
}

struct address_text address_text(const struct address *address)
{
	struct address_text out = { "" };

	if (address->kind == ADDRESS_IP)
		ip_text(address, &out);
	else if (address->kind == ADDRESS_GID)
		snprintf(out.text, sizeof(out.text), "gid/%.45s/%u", gid_text(address->bytes).text,
			 address->qpn);
	else if (address->kind == ADDRESS_LID)
		snprintf(out.text, sizeof(out.text), "lid/%u/%u", address->lid, address->qpn);
	return out;
}

/* A number from 1 to @max that runs up to @terminator; else 0. A leading zero is not octal. */
static uint32_t parse_number(const char *text, char terminator, uint32_t max)
{
	const int base = strncasecmp(text, "0x", 2) ? 10 : 16;
	unsigned long value;
	char *end;

	if (!isdigit((unsigned char)*text))
		return 0;
	value = strtoul(text, &end, base);
	return *end == terminator && value <= max ? (uint32_t)value : 0;
}

static bool parse_gid(uint8_t gid[GID_SIZE], const char *text, size_t length)
{
	char copy[INET6_ADDRSTRLEN];

	if (length >= sizeof(copy))
		return false;
	memcpy(copy, text, length);
	copy[length] = '\0';
	memcpy(gid, ipv4_prefix, sizeof(ipv4_prefix));
	return inet_pton(AF_INET, copy, gid + sizeof(ipv4_prefix)) == 1 ||
	       inet_pton(AF_INET6, copy, gid) == 1;
}

int address_parse_fabric(struct address *address, const char *text)
{
	const size_t prefix = strlen("gid/");
	struct address parsed = { 0 };
	const char *slash;

	if (!strncmp(text, "gid/", prefix))
		parsed.kind = ADDRESS_GID;
	else if (!strncmp(text, "lid/", prefix))
		parsed.kind = ADDRESS_LID;
	else
		return -ENOENT;
	text += prefix;
	slash = strchr(text, '/');
	if (!slash)
		return -EINVAL;
	if (parsed.kind == ADDRESS_LID)
		parsed.lid = (uint16_t)parse_number(text, '/', LID_UNICAST_MAX);
	else if (!parse_gid(parsed.bytes, text, (size_t)(slash - text)))
		return -EINVAL;
	parsed.qpn = parse_number(slash + 1, '\0', QPN_MAX);
	if (!parsed.qpn || (parsed.kind == ADDRESS_LID && !parsed.lid))
		return -EINVAL;
	*address = parsed;
	return 0;
}

bool address_from_socket(struct address *address, const struct sockaddr *socket)
{
	struct sockaddr_in6 in6;
	struct sockaddr_in in;

	*address = (struct address){ 0 };
	if (socket->sa_family == AF_INET) {
		memcpy(&in, socket, sizeof(in));
		memcpy(address->bytes, ipv4_prefix, sizeof(ipv4_prefix));
		memcpy(address->bytes + sizeof(ipv4_prefix), &in.sin_addr, sizeof(in.sin_addr));
		address->port = ntohs(in.sin_port);
	} else if (socket->sa_family == AF_INET6) {
		memcpy(&in6, socket, sizeof(in6));
		memcpy(address->bytes, &in6.sin6_addr, GID_SIZE);
		address->port = ntohs(in6.sin6_port);
		if (gid_is_link_local(address->bytes))
			address->scope = in6.sin6_scope_id;
	} else {
		return false;
	}
	address->kind = ADDRESS_IP;
	return true;
}

socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *socket)
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_port = htons(address->port) };
	struct sockaddr_in6 in6 = {
		.sin6_family = AF_INET6,
		.sin6_port = htons(address->port),
		.sin6_scope_id = address->scope,
	};

	memset(socket, 0, sizeof(*socket));
	if (gid_is_ipv4(address->bytes)) {
		memcpy(&in.sin_addr, address->bytes + sizeof(ipv4_prefix), sizeof(in.sin_addr));
		memcpy(socket, &in, sizeof(in));
		return sizeof(in);
	}
	memcpy(&in6.sin6_addr, address->bytes, GID_SIZE);
	memcpy(socket, &in6, sizeof(in6));
	return sizeof(in6);
}

bool ip_is_loopback(const uint8_t ip[GID_SIZE])
{
	return gid_is_ipv4(ip) ? ip[12] == IN_LOOPBACKNET :
				 !memcmp(ip, &in6addr_loopback, GID_SIZE);
}

bool ip_is_wildcard(const uint8_t ip[GID_SIZE])
{
	static const uint8_t any_ipv4[GID_SIZE] = { [10] = 0xff, 0xff }, any_ipv6[GID_SIZE];

	return !memcmp(ip, gid_is_ipv4(ip) ? any_ipv4 : any_ipv6, GID_SIZE);
}

bool ip_covers(const uint8_t pattern[GID_SIZE], const uint8_t ip[GID_SIZE])
{
	return !memcmp(pattern, ip, GID_SIZE) ||
	       (ip_is_wildcard(pattern) && gid_is_ipv4(pattern) == gid_is_ipv4(ip));
}
