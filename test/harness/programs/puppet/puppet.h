/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An application of libqplink that a test drives. Each line of input is a JSON object whose "do"
 * names a command, and gets one "reply" line; whatever happens later is a line of its own.
 */
#ifndef TEST_PUPPET_H
#define TEST_PUPPET_H

#include <json.h>
#include <qplink.h>
#include <stdbool.h>

#define MESSAGE_SIZE 128

/* main.c: the loop and the commands */

struct call {
	json_object *args;
	json_object *taken; /* the arguments that were read: any other is a mistake in the test */
	json_object *reply;
};

struct command {
	const char *name;
	int (*run)(struct call *call); /* returns what the library returned */
	struct command *next;
};

/* Defines a command, in any file. */
#define COMMAND(word)                                                       \
	static int do_##word(struct call *call);                            \
	__attribute__((constructor)) static void add_##word(void)           \
	{                                                                   \
		static struct command command = { #word, do_##word, NULL }; \
		command_add(&command);                                      \
	}                                                                   \
	static int do_##word(__attribute__((unused)) struct call *call)

struct watch {
	void (*readable)(struct watch *watch);
	int fd;
};

extern struct qplink_context *context;

void command_add(struct command *command);
void watch_start(struct watch *watch);
void watch_stop(struct watch *watch);

/* Ends the puppet if something fails that is not under test. */
__attribute__((format(printf, 2, 3))) void require(bool holds, const char *format, ...);
void *allocate(size_t size);

/* lines.c: arguments in, events out */

bool arg_given(struct call *call, const char *key);
int64_t arg_number(struct call *call, const char *key, int64_t otherwise);
uint32_t arg_flag(struct call *call, const char *key, uint32_t value); /* @value if it is set */
const char *arg_text(struct call *call, const char *key, const char *otherwise);
int arg_choice(struct call *call, const char *key, const char *const names[]);
void *arg_data(struct call *call, size_t *size); /* "data", from hex; the caller frees it */
void args_check_all_taken(struct call *call);

json_object *line_new(const char *event);
void put_number(json_object *line, const char *key, int64_t number);
void add_one(json_object *line, const char *key);
void put_text(json_object *line, const char *key, const char *text);
void put_data(json_object *line, const void *data, size_t size);
void put_gid(json_object *line, const char *key, const union ibv_gid *gid);
void line_print(json_object *line);

/* conn.c: connections */

enum qp_owner { QP_LIBRARY, QP_OWN, QP_MANUAL };

struct qp_plan {
	enum qp_owner owner;
	enum ibv_qp_type type;
	uint32_t receives; /* kept posted from the start */
	uint32_t flags;	   /* enum qplink_qp_flags */
	uint32_t memory;   /* bytes that the peer may write and read */
};

/* What a connection does by itself, when a bulk connect or a serving listener made it. */
struct script {
	struct qp_plan qp;
	struct qplink_conn_options options;
	const char *service;
	void (*settled)(struct script *script, enum qplink_reason reason);
};

struct conn {
	int id;
	struct qplink_conn *handle; /* NULL once closed */
	struct conn *group;	    /* that it is a member of, and is closed with */
	struct script *script;	    /* counted in the totals, but prints no events */
	/* The listener that it was taken from out of turn, if any. */
	const struct listener *taken_from;
	bool ready;
	bool has_members;

	struct device *device;
	struct qp_plan plan;
	struct ibv_qp *qp;
	struct ibv_mr *mr; /* the peer's target, as much again to work in, then the receives */
	uint32_t flushed;
	uint64_t sent;
	uint64_t received;
	bool in_round;	/* of background traffic */
	bool is_pooled; /* its QP came from the pool, which releases @mr */
};

struct conn *conn_new(void);
struct conn *conn_adopt(struct qplink_conn *request);
struct conn *member_adopt(struct qplink_conn *member);
struct conn *conn_after(int id); /* the next that is open; -1 gives the first */
struct conn *arg_conn(struct call *call);
void arg_resolve_options(struct call *call, struct qplink_resolve_options *options);
void arg_conn_options(struct call *call, struct qplink_conn_options *options); /* free .data */
json_object *conn_line(const struct conn *conn, const char *event);
int conn_close(struct conn *conn);
void conn_release(struct conn *conn);
void conns_close(void);

/* events.c: the library's events, and the totals */

void events_start(void);
void count(const char *total);

/* listener.c */

struct listener {
	int id;
	struct qplink_listener *handle;
	struct script *script; /* accepts every request, if set */
};

/* pool.c: the puppet's one pool */

extern struct qplink_pool *pool;

/* Gives the connection the memory and receives that its QP was prepared with. */
void pool_adopt_qp(struct conn *conn);

/*
 * The connection of a CQ that has a completion, which may be taken from the listener now; or NULL.
 */
struct conn *pool_cq_conn(void *cq_context);

struct qplink_listener *listener_with_pool(void);

/* script.c */

void arg_script(struct call *call, struct script *script);
void script_start(struct conn *conn);
void script_settle(struct conn *conn, enum qplink_reason reason);

/* qp.c */

struct device *device_get(const char *name, bool own);
void device_put(struct device *device);
struct ibv_comp_channel *device_channel(const struct device *device);
int register_memory(struct conn *conn);
struct ibv_qp_cap qp_cap(const struct qp_plan *plan);
void arg_qp_plan(struct call *call, struct qp_plan *plan);
int qp_create(struct conn *conn, const struct qp_plan *plan);
void qp_destroy(struct conn *conn);

/* data.c: work requests and completions */

enum message_kind { MESSAGE_PLAIN, MESSAGE_PING, MESSAGE_PONG };

void post_receives(struct conn *conn);
void send_message(struct conn *conn, enum message_kind kind);
void take_completions(struct conn *conn);

/* traffic.c */

void traffic_round_over(struct conn *conn, bool answered);

#endif
