// SPDX-License-Identifier: BSD-2-Clause
/* Holds the public headers to the numbers that programs compiled against 1.0.0 have built in. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <qplink.h>

#define VALUE(name, value) assert_int_equal(name, value);
#define FIELD(type, field, offset, size)                        \
	assert_int_equal(offsetof(struct type, field), offset); \
	assert_int_equal(sizeof(__typeof__(((struct type *)NULL)->field)), size);
#define FIXED_SIZE(type, size) assert_int_equal(sizeof(struct type), size);
/* A struct that begins with its own size may grow at the end. */
#define LEAST_SIZE(type, size) assert_true(sizeof(struct type) >= (size));

static void constants_keep_their_values(void **state)
{
#include "test/unit/frozen/1.0.0/constants.def"
	assert_string_equal(QPLINK_DEFAULT_SOCKET, "/run/qplink/qplinkd.sock");
}

#ifdef __LP64__
static void structs_keep_their_layout(void **state)
{
#include "test/unit/frozen/1.0.0/structs-lp64.def"
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(constants_keep_their_values),
#ifdef __LP64__
		cmocka_unit_test(structs_keep_their_layout),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
