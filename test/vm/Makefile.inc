# SPDX-License-Identifier: BSD-2-Clause

EXTRA_LTLIBRARIES += test/vm/programs/lid-adapter.la
GUEST_FILES += test/vm/programs/lid-adapter.la
test_vm_programs_lid_adapter_la_SOURCES = test/vm/programs/lid-adapter.c
test_vm_programs_lid_adapter_la_LDFLAGS = $(PRELOAD_FLAGS)
test_vm_programs_lid_adapter_la_LIBADD = $(IBVERBS_LIBS) -ldl

EXTRA_DIST += $(wildcard $(addprefix $(srcdir)/test/vm/,*.py lab/*.py lab/boot/*))
EXTRA_DIST += doc/testing.md
