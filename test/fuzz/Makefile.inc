# SPDX-License-Identifier: BSD-2-Clause
# The fuzzers. libFuzzer needs clang, so they have objects of their own, in whatever build.

FUZZ_NAMES = client datagram engine keys settings stream udapl
FUZZERS = $(FUZZ_NAMES:%=test/fuzz/%.fuzzer)
FUZZ_CC = clang
FUZZ_FLAGS = -O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=fuzzer,address,undefined \
	-fno-sanitize-recover=all
FUZZED_FILES = $(proto_libtext_la_SOURCES) $(proto_libformats_la_SOURCES) $(proto_libproto_la_SOURCES) \
	$(daemon_libconfig_la_SOURCES) daemon/base/log.c daemon/base/log_output.c \
	daemon/security/keyring.c
FUZZED_OBJECTS = $(patsubst %.c,test/fuzz/objects/%.o,$(filter %.c,$(FUZZED_FILES)))

test/fuzz/objects/%.o: %.c
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(FUZZ_CC) $(DEFS) $(AM_CPPFLAGS) $(AM_CFLAGS) $(FUZZ_FLAGS) -MMD -MP -c -o $@ $<

test/fuzz/%.fuzzer: test/fuzz/objects/test/fuzz/%.o $(FUZZED_OBJECTS)
	$(AM_V_CCLD)$(FUZZ_CC) $(FUZZ_FLAGS) $(FUZZ_WRAP) -o $@ $^ $(INIPARSER_LIBS)

HOSTED_FUZZERS = test/fuzz/datagram.fuzzer test/fuzz/engine.fuzzer
$(HOSTED_FUZZERS): test/fuzz/objects/test/fuzz/host.o test/fuzz/objects/test/fuzz/books.o
$(HOSTED_FUZZERS): FUZZ_WRAP = -Wl,--wrap=malloc,--wrap=calloc

.PRECIOUS: test/fuzz/objects/%.o
-include $(wildcard $(FUZZED_OBJECTS:.o=.d) test/fuzz/objects/test/fuzz/*.d)

EXTRA_DIST += test/fuzz/corpus $(FUZZ_NAMES:%=test/fuzz/%.c) test/fuzz/books.c test/fuzz/fuzz.h \
	test/fuzz/host.c test/fuzz/host.h
CLEANFILES += $(FUZZERS) test/fuzz/objects/*/*.[do] test/fuzz/objects/*/*/*.[do]
