/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds settings from the defaults and a series of sources, each of which beats those before. */
#ifndef DAEMON_CONFIG_BUILDER_H
#define DAEMON_CONFIG_BUILDER_H

#include "daemon/config/settings.h"

struct builder;

/* Every later failure is described in @error too. */
struct builder *builder_new(struct settings_error *error);

/* @name is for messages. A key other than a list's may stand only once in the text. */
bool builder_add_text(struct builder *builder, const char *name, const char *text, size_t size);

/* Of several options for one key the last counts, but those for a list add up. */
bool builder_add_options(struct builder *builder, const char *const *options, size_t count);

/* Frees the builder. Returns the settings if @ok and they agree with each other, else NULL. */
struct settings *builder_finish(struct builder *builder, bool ok);

#endif
