// SPDX-License-Identifier: BSD-2-Clause
/* The preload's own promises: threads, signals, forks and what is destroyed under them. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "transcript.h"

static struct rdma_cm_id *new_listener(void)
{
	struct rdma_cm_id *id = new_id();

	must(!rdma_listen(id, 0));
	return id;
}

/* Returns once the request waits in the listener's channel. */
static struct rdma_cm_id *call(const char *host, struct rdma_cm_id *listener)
{
	struct ibv_qp_init_attr attr = small_qp();
	struct rdma_cm_id *id = new_id();

	resolve(id, host, ntohs(rdma_get_src_port(listener)));
	must(!rdma_create_qp(id, NULL, &attr) && !rdma_connect(id, NULL));
	await_readable(listener->channel);
	return id;
}

static struct rdma_cm_id *take_request(struct rdma_cm_id *listener)
{
	struct rdma_cm_event *event = await_event(listener->channel);
	struct rdma_cm_id *request = event->id;

	must(event->event == RDMA_CM_EVENT_CONNECT_REQUEST && !rdma_ack_cm_event(event));
	return request;
}

/* Both ends of a connection that has been accepted, and of which neither has read any more. */
struct ends {
	struct rdma_cm_id *listener, *caller, *acceptor;
};

static struct ends call_and_accept(const char *host, struct rdma_cm_id *listener)
{
	struct ends ends = { listener, call(host, listener) };
	struct ibv_qp_init_attr attr = small_qp();

	ends.acceptor = take_request(listener);
	must(!rdma_create_qp(ends.acceptor, NULL, &attr) && !rdma_accept(ends.acceptor, NULL));
	return ends;
}

static void free_ends(const struct ends *ends)
{
	rdma_destroy_ep(ends->acceptor);
	free_id(ends->caller);
	free_id(ends->listener);
}

/* Messages keep their order, so once a new request has come, all earlier ones have. */
static void catch_up(const char *host)
{
	struct rdma_cm_id *listener = new_listener();

	free_id(call(host, listener));
	free_id(listener);
}

static void unseen_requests_follow_their_listener(const char *host)
{
	struct rdma_event_channel *second = rdma_create_event_channel();
	struct rdma_cm_id *listener = new_listener(), *caller = call(host, listener);
	struct rdma_event_channel *first = listener->channel;
	struct rdma_cm_event *event;

	must(!rdma_migrate_id(listener, second));
	rdma_destroy_event_channel(first);
	event = await_event(second);
	must(event->id->channel == second && !rdma_destroy_id(event->id));
	must(!rdma_ack_cm_event(event));
	expect(caller->channel, RDMA_CM_EVENT_REJECTED);
	free_id(caller);

	caller = call(host, listener);
	free_id(listener);
	expect(caller->channel, RDMA_CM_EVENT_REJECTED);
	free_id(caller);
}

static void abandoned_requests_do_not_pile_up(const char *host)
{
	struct rdma_cm_id *listener = new_listener(), *first = call(host, listener),
			  *second = call(host, listener);

	catch_up(host);
	free_id(first);
	free_id(second);
	catch_up(host);
	first = take_request(listener);
	expect(listener->channel, RDMA_CM_EVENT_REJECTED);
	must(!is_readable(listener->channel) && !rdma_destroy_id(first));
	free_id(listener);
}

static void a_caller_gives_up(const char *host)
{
	struct rdma_cm_id *listener = new_listener(), *caller = call(host, listener);
	struct rdma_cm_id *request = take_request(listener);

	free_id(caller);
	expect(listener->channel, RDMA_CM_EVENT_REJECTED);
	note_result("accept", rdma_accept(request, &(struct rdma_conn_param){ .qp_num = 99 }));
	note_result("multicast", rdma_join_multicast(request, rdma_get_peer_addr(request), NULL));
	must(!rdma_destroy_id(request));
	free_id(listener);
}

static void an_acceptor_leaves_before_it_is_established(const char *host)
{
	const struct ends ends = call_and_accept(host, new_listener());

	must(!rdma_disconnect(ends.acceptor));
	expect(ends.caller->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect(ends.caller->channel, RDMA_CM_EVENT_DISCONNECTED);
	expect(ends.acceptor->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect(ends.acceptor->channel, RDMA_CM_EVENT_DISCONNECTED);
	free_ends(&ends);
}

static void a_caller_on_loopback_leaves_at_once(const char *host)
{
	struct sockaddr_storage loopback = address_of("127.0.0.1", 0);
	struct rdma_cm_id *listener = new_id();
	struct ends ends;

	must(!rdma_bind_addr(listener, (struct sockaddr *)&loopback) && !rdma_listen(listener, 0));
	ends = call_and_accept("127.0.0.1", listener);
	expect(ends.caller->channel, RDMA_CM_EVENT_ESTABLISHED);
	must(!rdma_disconnect(ends.caller));
	expect(ends.caller->channel, RDMA_CM_EVENT_DISCONNECTED);
	expect(ends.acceptor->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect(ends.acceptor->channel, RDMA_CM_EVENT_DISCONNECTED);
	free_ends(&ends);
}

/* The caller confirms only when it reads its event. */
static void notify_stands_in_for_the_caller(const char *host)
{
	const struct ends ends = call_and_accept(host, new_listener());

	await_readable(ends.caller->channel);
	must(!rdma_notify(ends.acceptor, IBV_EVENT_COMM_EST));
	expect(ends.acceptor->channel, RDMA_CM_EVENT_ESTABLISHED);
	note_result("again", rdma_notify(ends.acceptor, IBV_EVENT_COMM_EST));
	expect(ends.caller->channel, RDMA_CM_EVENT_ESTABLISHED);
	free_ends(&ends);
}

static void a_callers_qp_cannot_move(const char *host)
{
	const struct ends ends = call_and_accept(host, new_listener());

	must(!ibv_modify_qp(ends.caller->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
			    IBV_QP_STATE));
	expect(ends.caller->channel, RDMA_CM_EVENT_CONNECT_ERROR);
	expect(ends.acceptor->channel, RDMA_CM_EVENT_REJECTED);
	free_ends(&ends);
}

/* Requests keep their order, so once the witness's has come, the caller's has been refused. */
static void a_listener_comes_a_moment_late(const char *host)
{
	struct rdma_cm_id *late = new_id(), *other = new_listener(), *caller = new_id(),
			  *witness = new_id();
	struct sockaddr_storage any = address_of("0.0.0.0", 0);
	struct rdma_conn_param param = { "again", sizeof("again"), .qp_num = 99 };
	struct rdma_cm_event *event;

	must(!rdma_bind_addr(late, (struct sockaddr *)&any));
	resolve(caller, host, ntohs(rdma_get_src_port(late)));
	resolve(witness, host, ntohs(rdma_get_src_port(other)));
	must(!rdma_connect(caller, &param));
	must(!rdma_connect(witness, &(struct rdma_conn_param){ .qp_num = 98 }));
	await_readable(other->channel);
	must(!rdma_listen(late, 0));
	event = await_event(late->channel);
	must(event->param.conn.qp_num == 99 && !rdma_destroy_id(event->id));
	must(!rdma_ack_cm_event(event));
	expect(caller->channel, RDMA_CM_EVENT_REJECTED);
	free_id(caller);
	free_id(witness);
	free_id(other);
	free_id(late);
}

static void a_child_leaves_its_parent_alone(const char *host)
{
	struct rdma_cm_id *listener = new_listener(), *caller = call(host, listener);
	struct rdma_cm_event *event;
	int status;

	if (!fork()) {
		free_id(listener);
		free_id(new_listener());
		_exit(0);
	}
	must(wait(&status) > 0 && !status);
	event = await_event(listener->channel);
	must(!rdma_reject(event->id, "parent", 6) && !rdma_destroy_id(event->id));
	must(!rdma_ack_cm_event(event));
	expect(caller->channel, RDMA_CM_EVENT_REJECTED);
	free_id(caller);
	free_id(listener);
}

static void *read_one(void *channel)
{
	struct rdma_cm_event *event;

	note_result("read", rdma_get_cm_event(channel, &event));
	return NULL;
}

static void ignore(int number)
{
}

static void readers_can_be_interrupted_or_abandoned(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	pthread_t reader;
	void *result;

	scene = "signal";
	must(!sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL));
	must(!pthread_create(&reader, NULL, read_one, channel));
	while (pthread_tryjoin_np(reader, NULL)) {
		pthread_kill(reader, SIGUSR1);
		sched_yield();
	}

	/* Whether it is blocked already or comes too late, it must not return. */
	scene = "abandoned";
	must(!pthread_create(&reader, NULL, read_one, channel));
	sched_yield();
	rdma_destroy_event_channel(channel);
	sched_yield();
	must(!pthread_cancel(reader) && !pthread_join(reader, &result));
	must(result == PTHREAD_CANCELED);
}

void try_lifetimes(const char *host)
{
	static const struct {
		const char *name;
		void (*play)(const char *host);
	} scenes[] = {
		{ "unseen", unseen_requests_follow_their_listener },
		{ "piled_up", abandoned_requests_do_not_pile_up },
		{ "given_up", a_caller_gives_up },
		{ "early_end", an_acceptor_leaves_before_it_is_established },
		{ "loopback", a_caller_on_loopback_leaves_at_once },
		{ "notify", notify_stands_in_for_the_caller },
		{ "broken_qp", a_callers_qp_cannot_move },
		{ "late", a_listener_comes_a_moment_late },
		{ "fork", a_child_leaves_its_parent_alone },
	};

	for (size_t i = 0; i < COUNT(scenes); i++) {
		scene = scenes[i].name;
		scenes[i].play(host);
	}
	readers_can_be_interrupted_or_abandoned();
}
