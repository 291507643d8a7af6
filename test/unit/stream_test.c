// SPDX-License-Identifier: BSD-2-Clause
/* The socket under a stream. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "daemon/transport/stream.h"
#include "test/unit/proto_test.h"

static void small_messages_are_not_held_back(void **state)
{
	struct settings_error error;
	struct settings *settings = settings_parse("", 0, &error);
	struct loop loop = { .base = event_base_new() };
	struct streams streams = { .loop = &loop, .settings = settings };
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	struct stream *stream = stream_adopt(&streams, fd, &(struct stream_ops){ 0 }, NULL);
	int no_delay = 0;

	assert_int_equal(getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &no_delay,
				    &(socklen_t){ sizeof(no_delay) }),
			 0);
	assert_true(no_delay);
	stream_close(stream);
	event_base_free(loop.base);
	free(settings);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(small_messages_are_not_held_back) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
