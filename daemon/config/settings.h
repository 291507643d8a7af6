/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon's settings, as plain data without pointers. Durations are in microseconds, sizes in
 * bytes, and text that is not set is empty.
 *
 * To add a setting, add a field here and a row in table.c, then run `make update-conf`.
 */
#ifndef DAEMON_CONFIG_SETTINGS_H
#define DAEMON_CONFIG_SETTINGS_H

#include "daemon/config/subnet.h"
#include "daemon/base/log.h"
#include "proto/qp/negotiate.h"

#include <stdio.h>
#include <sys/types.h>

#define SETTINGS_SOCKET_SIZE 108
#define SETTINGS_PATH_SIZE 512
#define ACCOUNT_NAME_SIZE 64
#define RESERVATIONS_MAX 256
#define QP_OVERRIDES_MAX 256
#define DEVICE_LIST_MAX 32

/* A user or a group, looked up when the settings were read. */
struct account {
	char name[ACCOUNT_NAME_SIZE]; /* empty: none, and the id means nothing */
	uint32_t id;
};

struct reservation {
	char service[QPLINK_SERVICE_MAX + 2]; /* a final '*' stands for any ending */
	struct account user;
};

struct reservation_list {
	uint32_t count;
	struct reservation items[RESERVATIONS_MAX];
};

struct device_list {
	uint32_t count;
	char items[DEVICE_LIST_MAX][QPLINK_DEVICE_MAX + 1];
};

struct qp_settings {
	struct qp_options defaults; /* all set */
	uint32_t max_rd_in;
	uint32_t max_rd_out;
	uint32_t total_rd_in;
	enum qplink_drive drive;
};

/* The sections that override [qp], the weakest first. */
enum override_kind { OVERRIDE_DEVICE, OVERRIDE_SUBNET, OVERRIDE_SERVICE };

struct qp_override {
	enum override_kind kind;
	char name[QPLINK_SERVICE_MAX + 2]; /* of the device, or the service's pattern */
	struct subnet subnet;
	struct qp_settings values;
	struct qp_settings mask; /* all ones in the fields that the section sets */
};

struct settings {
	struct {
		char socket[SETTINGS_SOCKET_SIZE];
		uint32_t workers;
		enum log_level log_level;
		uint64_t grace;
	} daemon;
	struct {
		uint16_t port;
		struct address_list listen; /* empty: every address */
		enum qplink_transport transport;
		enum qplink_transport fallback; /* QPLINK_TRANSPORT_DEFAULT: none */
		struct device_list device;	/* empty: any */
		struct subnet_list subnet;	/* empty: no preference */
		bool check_paths;
		bool path_records;
		uint64_t greeting_timeout;
		uint64_t idle_timeout;
	} network;
	struct {
		uint64_t timeout;
		uint64_t time_wait;
		uint64_t linger;
	} handshake;
	struct {
		uint32_t window;
		uint64_t retry_min;
		uint64_t retry_initial;
		uint64_t retry_max;
		uint64_t answer_delay;
		uint32_t queue_depth;
	} ud;
	struct {
		uint64_t timeout;
		uint64_t redial;
		uint64_t forget;
	} peers;
	struct qp_settings qp; /* without overrides: see settings_qp() */
	struct {
		uint32_t backlog;
		uint32_t listener_queue;
		uint32_t peer_requests;
		uint32_t peers;
		uint32_t greetings;
		uint32_t request_rate;
		uint32_t control_rate;
		uint32_t output;
		uint32_t user_clients;
		uint32_t user_listeners;
		uint32_t user_pending;
		uint32_t user_connections;
		uint32_t user_descriptors;
		uint32_t user_new_peers;
		uint32_t user_output;
		uint32_t metric_services;
	} limits;
	struct {
		char key_file[SETTINGS_PATH_SIZE]; /* by default the systemd credential, if any */
		bool require_key;
		struct subnet_list allow; /* see settings_allow_peer() */
		bool allow_udapl;
		bool allow_cm;
		bool allow_fabric_addresses;
		struct account admin_group;
		struct account operator_group;
		struct reservation_list reserve; /* see settings_allow_service() */
	} security;

	uint32_t override_count;
	struct qp_override overrides[QP_OVERRIDES_MAX]; /* the weakest first */
};

/* Where settings come from, besides the defaults. */
struct settings_sources {
	const char *file; /* followed by FILE.d/NAME.conf, in order of name */
	bool file_optional;
	const char *const *options; /* SECTION.KEY=VALUE, which beat the files */
	size_t option_count;
};

/* One sentence, which starts with the file and line or the option at fault. */
struct settings_error {
	char text[1024];
};

/* These return settings to be released with free(), or NULL with @error filled in. */
struct settings *settings_load(const struct settings_sources *sources,
			       struct settings_error *error);
struct settings *settings_parse(const char *text, size_t size, struct settings_error *error);

/* One line of a section. A list has one for each item. */
struct setting_line {
	const char *section, *key, *value;
	bool is_default;
};

/* Goes through every setting, and then through what each override sets. */
void settings_each(const struct settings *settings,
		   void (*use)(const struct setting_line *line, void *arg), void *arg);

/* Writes every setting, in a form that loads again. */
void settings_print(const struct settings *settings, FILE *out);

/*
 * Gives each setting of @fresh that only a restart can change its @running value, and logs those
 * that differed. Returns their number.
 */
unsigned int settings_keep_fixed(struct settings *fresh, const struct settings *running);

/* Logs each value that differs. */
void settings_log_changes(const struct settings *before, const struct settings *after);

/* What decides which sections apply to a connection. Any member may be NULL. */
struct qp_scope {
	const char *device;
	const struct address *peer;
	const char *service;
};

/*
 * The QP settings for a connection: [qp], then the device's section, then those of the subnets
 * that hold the peer, and then those that match the service, each from wide to narrow.
 */
void settings_qp(const struct settings *settings, struct qp_scope scope, struct qp_settings *out);

/* The override that has the last word on a key of [qp], or NULL if none has. */
const struct qp_override *settings_qp_source(const struct settings *settings, struct qp_scope scope,
					     const char *key);

/* The narrowest [qp service] section for this service, or NULL. */
const struct qp_override *settings_service_section(const struct settings *settings,
						   const char *service);

/* An empty list has every device. */
bool device_list_has(const struct device_list *list, const char *name);

/*
 * What one of the overrides comes to, with what it inherits from [qp] and from wider ones of its
 * kind.
 */
void settings_qp_in_section(const struct settings *settings, const struct qp_override *section,
			    struct qp_settings *out);

/* Whether security.allow admits the peer. A LID is in no subnet. */
bool settings_allow_peer(const struct settings *settings, const struct address *peer);

/* The length of a service's name without a final @ADDRESS, which goes to @ip if it is there. */
size_t service_stem(const char *service, uint8_t ip[GID_SIZE]);

/* Whether security.reserve lets the user listen on the service. The closest match decides. */
bool settings_allow_service(const struct settings *settings, const char *service, uid_t user);

#endif
