// SPDX-License-Identifier: BSD-2-Clause
/* Reads, writes and matches IP subnets. */
#include "daemon/config/subnet.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ADDRESS_BITS 128
#define MAPPED_BYTES 12
#define MAPPED_BITS 96

bool ip_parse(uint8_t bytes[GID_SIZE], const char *text)
{
	memset(bytes, 0, GID_SIZE);
	if (strchr(text, ':'))
		return inet_pton(AF_INET6, text, bytes) == 1;
	bytes[MAPPED_BYTES - 2] = 0xff;
	bytes[MAPPED_BYTES - 1] = 0xff;
	return inet_pton(AF_INET, text, bytes + MAPPED_BYTES) == 1;
}

struct address_text ip_text(const uint8_t bytes[GID_SIZE])
{
	struct address_text out = { "" };

	if (gid_is_ipv4(bytes))
		inet_ntop(AF_INET, bytes + MAPPED_BYTES, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, bytes, out.text, sizeof(out.text));
	return out;
}

/* Clears every bit after @prefix, which counts all 128. */
static struct subnet masked(const uint8_t bytes[GID_SIZE], uint8_t prefix)
{
	struct subnet subnet = { .prefix = prefix };
	const unsigned int whole = prefix / 8U;

	memcpy(subnet.bytes, bytes, whole);
	if (whole < GID_SIZE)
		subnet.bytes[whole] = (uint8_t)(bytes[whole] & (0xff00U >> (prefix % 8U)));
	return subnet;
}

static bool starts_with(const uint8_t bytes[GID_SIZE], const struct subnet *subnet)
{
	return !memcmp(masked(bytes, subnet->prefix).bytes, subnet->bytes, GID_SIZE);
}

struct subnet subnet_around(const uint8_t bytes[GID_SIZE], uint8_t length)
{
	return masked(bytes, (uint8_t)(gid_is_ipv4(bytes) ? MAPPED_BITS + length : length));
}

bool subnet_parse(struct subnet *subnet, const char *text)
{
	const size_t length = strcspn(text, "/");
	unsigned long prefix = ADDRESS_BITS;
	char address[INET6_ADDRSTRLEN];

	if (length >= sizeof(address))
		return false;
	snprintf(address, sizeof(address), "%.*s", (int)length, text);
	if (!ip_parse(subnet->bytes, address))
		return false;
	if (text[length]) {
		const char *digits = text + length + 1;
		const size_t count = strspn(digits, "0123456789");

		if (count == 0 || count > 3 || digits[count])
			return false;
		prefix = strtoul(digits, NULL, 10) + (strchr(address, ':') ? 0 : MAPPED_BITS);
	}
	if (prefix > ADDRESS_BITS)
		return false;
	subnet->prefix = (uint8_t)prefix;
	return starts_with(subnet->bytes, subnet);
}

struct address_text subnet_text(const struct subnet *subnet)
{
	struct address_text out = ip_text(subnet->bytes);
	const size_t length = strlen(out.text);

	snprintf(out.text + length, sizeof(out.text) - length, "/%d",
		 subnet->prefix - (gid_is_ipv4(subnet->bytes) ? MAPPED_BITS : 0));
	return out;
}

bool subnet_match(const struct subnet *subnet, const uint8_t bytes[GID_SIZE])
{
	return starts_with(bytes, subnet) && gid_is_ipv4(bytes) == gid_is_ipv4(subnet->bytes);
}

bool subnet_list_match(const struct subnet_list *list, const uint8_t bytes[GID_SIZE])
{
	for (uint32_t i = 0; i < list->count; i++)
		if (subnet_match(&list->items[i], bytes))
			return true;
	return false;
}
