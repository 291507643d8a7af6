// SPDX-License-Identifier: BSD-2-Clause
/* Addresses as text and as socket addresses. */
#include "proto/base/address.h"
#include "test/unit/proto_test.h"

#include <arpa/inet.h>

static void fabric_addresses_are_printed_as_they_can_be_read(void **state)
{
	static const char *const cases[][2] = {
		{ "gid/fe80::1/17", "gid/fe80::1/17" },
		{ "gid/10.0.0.2/0x11", "gid/::ffff:10.0.0.2/17" },
		{ "gid/fe80:0000:0000:0000:0002:c903:0001:0002/16777215",
		  "gid/fe80::2:c903:1:2/16777215" },
		{ "lid/0xbfff/010", "lid/49151/10" },
	};
	struct address address, again;

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_int_equal(address_parse_fabric(&address, cases[i][0]), 0);
		assert_true(address_is_fabric(&address));
		assert_string_equal(address_text(&address).text, cases[i][1]);
		assert_int_equal(address_parse_fabric(&again, cases[i][1]), 0);
		assert_memory_equal(&address, &again, sizeof(address));
	}
}

static void malformed_fabric_addresses_are_told_from_host_names(void **state)
{
	static const char *const malformed[] = {
		"gid/",
		"gid/fe80::1",
		"gid/fe80::1/",
		"gid//1",
		"gid/host/1",
		"gid/::1/0",
		"gid/::1/16777216",
		"lid/0/1",
		"lid/49152/1",
		"lid/1/-1",
		"lid/1/ 1",
		"lid/1/1x",
		"lid/1/1/1",
		"lid/0x/1",
		"lid/1/99999999999999999999",
	};
	struct address address;

	for (size_t i = 0; i < COUNT(malformed); i++)
		assert_int_equal(address_parse_fabric(&address, malformed[i]), -EINVAL);
	assert_int_equal(address_parse_fabric(&address, "gideon"), -ENOENT);
	assert_int_equal(address_parse_fabric(&address, ""), -ENOENT);
}

static struct address through_socket(const void *socket, socklen_t size)
{
	struct sockaddr_storage back;
	struct address address;

	assert_true(address_from_socket(&address, socket));
	assert_int_equal(address_to_socket(&address, &back), size);
	assert_memory_equal(&back, socket, size);
	return address;
}

static void ipv4_is_the_same_from_either_kind_of_socket(void **state)
{
	struct sockaddr_in in = { AF_INET, htons(7620), { htonl(0x0a000002) } };
	struct sockaddr_in6 in6 = { AF_INET6, htons(7620) };
	struct address address = through_socket(&in, sizeof(in)), mapped;

	assert_string_equal(address_text(&address).text, "10.0.0.2:7620");
	inet_pton(AF_INET6, "::ffff:10.0.0.2", &in6.sin6_addr);
	assert_true(address_from_socket(&mapped, (struct sockaddr *)&in6));
	assert_true(address_equal(&address, &mapped));
	address.port = 0;
	assert_false(address_equal(&address, &mapped));
	assert_string_equal(address_text(&address).text, "10.0.0.2");
}

static void only_link_local_addresses_keep_their_scope(void **state)
{
	struct sockaddr_in6 in6 = { AF_INET6, htons(7620), .sin6_scope_id = 3 };
	struct address address;

	inet_pton(AF_INET6, "fe80::1", &in6.sin6_addr);
	address = through_socket(&in6, sizeof(in6));
	assert_string_equal(address_text(&address).text, "[fe80::1]:7620");
	inet_pton(AF_INET6, "fd00::1", &in6.sin6_addr);
	assert_true(address_from_socket(&address, (struct sockaddr *)&in6));
	assert_int_equal(address.scope, 0);
	assert_false(address_from_socket(&address, &(struct sockaddr){ .sa_family = AF_UNIX }));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fabric_addresses_are_printed_as_they_can_be_read),
		cmocka_unit_test(malformed_fabric_addresses_are_told_from_host_names),
		cmocka_unit_test(ipv4_is_the_same_from_either_kind_of_socket),
		cmocka_unit_test(only_link_local_addresses_keep_their_scope),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
