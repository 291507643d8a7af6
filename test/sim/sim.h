/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulated world, in which only proto/ and the QP attributes are the real code. */
#ifndef TEST_SIM_SIM_H
#define TEST_SIM_SIM_H

#include <infiniband/verbs.h>
#include <sys/param.h>

#include "proto/engine/datagram.h"
#include "proto/ipc/mailbox.h"

#define PROCESSES_PER_HOST 2
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#define RAILS 2
#define FLOATING_ADDRESSES 2

/* A fabric address is on the first rail. Rails do not meet each other. */
enum network { FIRST_RAIL, SECOND_RAIL, CONTROL, NETWORKS };
enum side { CALLER, ACCEPTOR };

/* A daemon or an application. While it is stopped, its events wait in order. */
struct actor {
	uint64_t life; /* differs at each start; 0: not running */
	bool stopped;
	struct event *waiting;
};

struct event;
typedef void event_fn(struct event *event);

struct event {
	struct timer timer;
	event_fn *run;
	struct actor *actor; /* NULL: it happens whoever is running */
	uint64_t life;	     /* it is dropped if the actor's has changed */
	void *subject;
	uint64_t value;
	struct event *prev, *next;
	size_t size;
	uint8_t bytes[];
};

struct process {
	struct actor actor;
	struct host *host;
	struct process_id process;
	uint32_t uid;
	uint64_t epoch;		  /* of the daemon that the library is connected to */
	uint64_t registered;	  /* the epoch that has had all its claims */
	usec_t told_at, asked_at; /* keep each direction of the socket in order */
	struct end *ends;
	struct process *next;
};

struct host {
	struct actor daemon; /* its life is the epoch */
	uint32_t index;
	uint32_t boots;
	bool up;
	bool rounds_up; /* its driver makes rd_out a power of two */
	struct local_path paths[RAILS];
	uint32_t service_qpn;
	bool cut_off[NETWORKS]; /* it reaches only the hosts that are too */
	usec_t rewired_at[NETWORKS];
	usec_t power_changed_at, daemon_changed_at, dropped_at;
	uint32_t peers_freed;
	struct engine engine;
	struct timer wake_up;
	struct route *unflushed;
	struct channel *channels;
	struct process *processes[PROCESSES_PER_HOST];
};

/* What a daemon keeps for a peer. */
struct route {
	struct peer *peer;
	struct channel *channel;
	struct channel *dials; /* those that have no answer yet */
	struct address fabric;
	struct datagram *datagram;
	struct route *prev, *next;
};

struct qp {
	enum ibv_qp_state state;
	uint32_t dest_qpn, rq_psn, sq_psn;
	unsigned int access;
	uint8_t mtu, rd_in, rd_out;
};

enum end_state { END_PENDING, END_READY, END_OVER };

/* One application's end of an attempt. An attempt that is shown again gets a new one. */
struct end {
	struct attempt *attempt;
	enum side side;
	struct process *process;
	uint32_t qpn;
	int16_t rd_in, rd_out; /* wishes */
	struct qp qp;
	enum network rail;
	usec_t began_at;

	/* As the library sees it. */
	enum end_state state;
	enum qplink_reason reason;
	struct label label;
	struct group *group;
	bool has_key;
	struct claim claim;
	struct mailbox mailbox;
	uint32_t to_say; /* control messages that it has yet to queue */
	bool will_finish;
	usec_t resend_at; /* of the last event for the mailbox's timer */

	/* As the daemon sees it. */
	struct conn *conn;
	uint64_t epoch, serial;
	usec_t watched_since;
	bool is_checked; /* an acceptor's path was tried before the request was shown */
	bool moving, was_ready, ended;

	struct end *next;
};

struct attempt {
	struct end *caller;
	struct address address;
	enum link_kind link;
	usec_t timeout;
	struct label label;
	uint64_t shown_epoch;
	uint32_t shown_peers_freed;
};

/* What a seed decides for a whole world. Chances are in percent. */
struct weather {
	uint32_t loss, duplication, lateness;
	uint32_t storms_loss; /* it stays when @loss ends */
	usec_t delay, late_delay;
	uint32_t mischief; /* an application or its driver does something unhelpful */
	uint32_t faults;   /* how many befall hosts, daemons and networks */
	uint32_t backlog;  /* unsent frames that fill a stream */
	uint32_t literal;  /* a datagram connect names a fabric address */
	uint32_t floating; /* a connect names an address that moves from host to host */
};

struct totals {
	uint64_t steps, attempts, connected, claims, orphans;
	uint64_t messages, resent, datagrams, dials, moves, dead_paths, offers, controls, finishes;
	uint64_t groups, crossings;
	uint64_t reasons[REASON_COUNT];
};

struct world {
	uint64_t seed, random;
	usec_t now;
	bool tracing;
	struct weather weather;
	struct engine_config config;
	struct timer_heap events, wake_ups;
	struct host *hosts;
	uint32_t host_count;
	struct host *holders[FLOATING_ADDRESSES];
	usec_t moved_at;    /* when one of those last moved */
	usec_t *crossed_at; /* see crossed_at() */
	struct process *processes;
	struct end **ends; /* by QP number */
	uint32_t end_count;
	void (*after_step)(struct host *host);
};

extern struct world world;
extern struct totals totals;

/* world.c */
void world_begin(uint64_t seed, uint32_t host_count);
void world_end(void);
/* Returns false if nothing is left to happen, ever. */
bool world_run(usec_t duration);
uint64_t random_bits(void);
uint64_t random_below(uint64_t limit);
bool chance(uint32_t percent);
/* Up to @limit, with short times as likely as long ones. */
usec_t random_time(usec_t limit);
void *allocate(size_t size);
struct event *schedule(usec_t delay, struct actor *actor, event_fn *run, void *subject);
struct event *schedule_bytes(usec_t delay, struct actor *actor, event_fn *run, void *subject,
			     struct bytes bytes);
void actor_resume(struct actor *actor);
void actor_end(struct actor *actor);
void print_line(const struct host *host, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
_Noreturn void check_failed(const char *name, const char *condition);

#define PICK(array) ((array)[random_below(COUNT(array))])
#define TRACE(...) (world.tracing ? print_line(__VA_ARGS__) : (void)0)
#define CHECK(name, condition) ((condition) ? (void)0 : check_failed(name, #condition))

/* host.c */
void host_build(struct host *host, uint32_t index);
void host_boot(struct host *host);
void host_power_off(struct host *host);
struct address host_ip(const struct host *host, uint8_t interface);
struct address host_fabric_address(const struct host *host);
struct address floating_address(uint32_t index);
bool is_floating(const struct address *address);
/* Whoever has the address now. */
struct host *host_at(const struct address *address);
/* The host that a peer stands for, whatever has become of its addresses. */
struct host *host_behind(const struct peer *peer);
struct announced_port host_port(const struct host *host, enum network rail);
enum network rail_of(const uint8_t gid[GID_SIZE]);
struct host *host_of(const struct peer *peer);
bool host_reaches(const struct host *from, const struct host *to, enum network network);

/* daemon.c */
void daemon_start(struct host *host);
void daemon_kill(struct host *host);
void daemon_stop(struct host *host);
/* Has the daemon run its engine before anything else happens. */
void daemon_wake(struct host *host);
void daemon_run(struct host *host);
struct route *route_of(struct peer *peer);
struct hello daemon_hello(const struct host *host, const struct address *called, bool is_answer);
struct peer *daemon_meet(struct host *host, const struct address *from, const struct hello *hello);
void trace_message(const struct host *host, const char *verb, const struct peer *peer,
		   const struct msg *msg);

/* fabric.c */
void fabric_send(struct peer *peer, const struct msg *msg);
void fabric_greet(struct host *host, const struct address *to, uint64_t asker_epoch);
void fabric_flush(struct route *route);
void fabric_check(const struct peer_path *path, const struct msg *msg);
/* Points the datagram link at a path that works, and returns false if there is none. */
bool fabric_follow_paths(struct peer *peer);
/* When a CHECK last got from one host to another on a rail. */
usec_t *crossed_at(const struct host *from, const struct host *to, enum network rail);

/* stream.c */
void stream_send(struct channel *channel, const struct msg *msg);
bool stream_is_full(struct channel *channel);
void stream_greet(struct peer *peer, const struct address *address);
void stream_close(struct channel *channel);
void stream_close_all(struct host *host);
void stream_forget(struct peer *peer);
/* Has the daemon close the channels whose own address has gone. */
event_fn stream_recheck;
void stream_break_one(struct host *host);

/* clients.c: the daemon's side of its applications. */
extern const struct engine_ops client_ops;
event_fn client_connect, client_accept, client_moved, client_notify, client_close, client_claim;
event_fn client_registered, client_gone, client_control;

/* app.c: applications and their library. */
/* How long the next message takes, so that it arrives after the one due at @last. */
usec_t socket_delay(usec_t *last);
/* Writes to the socket. If that has ended, the bytes are lost and it returns NULL. */
struct event *ask_with_bytes(struct process *process, event_fn *run, void *subject,
			     struct bytes bytes);
void process_start(struct host *host, size_t slot);
void process_kill(struct process *process);
bool app_can_connect(const struct process *process);
/* Returns NULL unless it can. */
struct end *app_connect(struct process *process, struct attempt attempt);
void app_decide(struct end *request);
void app_close(struct end *end, enum qplink_reason reason);
struct end *end_new(struct attempt *attempt, enum side side, struct process *process);
event_fn app_reconnect, app_request, app_move, app_ready, app_ended;

/* control.c: control messages, and the close in order. */

void control_start(struct end *end);
event_fn control_receive;

/*
 * jobs.c: groups, and calls with a key. A labelled request goes to the process that its label
 * picks.
 */
void jobs_connect_group(struct process *process, struct attempt attempt);
void jobs_call_with_key(struct process *process, struct attempt attempt);
void jobs_request(struct end *request);
void jobs_end_changed(struct end *end);
void jobs_check_when_quiet(void);
void jobs_free(void);

static inline struct process *labelled_process(const struct host *host, const struct label *label)
{
	return host->processes[((label->key | label->group) >> 1) % PROCESSES_PER_HOST];
}

/* qp.c */
void qp_create(struct end *end);
bool qp_apply(struct end *end, const struct qp_plan *plan);
struct end *end_by_qpn(uint32_t qpn);
/* The private data that goes with an end's request, accept or reject. */
struct bytes end_data(const struct end *end);

/* checks.c */
void check_host(struct host *host);
void check_sent(const struct host *host, const struct msg *msg);
void check_data(const struct end *sender, struct bytes data);
void check_request(const struct host *host, struct attempt *attempt);
void check_path_state(const struct peer_path *path);
void check_ready(const struct end *end);
void check_ending(const struct end *end, const struct conn *conn, const struct ending *ending);
void check_end_has_cause(const struct end *end, enum qplink_reason reason);
void check_agreement(void);
void check_nothing_left(void);

/* scenarios.c */
void run_chaos(uint64_t seed);
void run_all_to_all(uint64_t seed, uint32_t host_count);

#endif
