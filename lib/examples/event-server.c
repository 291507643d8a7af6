// SPDX-License-Identifier: BSD-2-Clause
/*
 * An event-driven echo server: many clients on one thread, with its own epoll loop, verbs
 * context, PD, CQ and SRQ. Once it listens, no call blocks.
 *
 *   cc event-server.c -o event-server $(pkg-config --cflags --libs qplink)
 *   ./event-server DEVICE SERVICE
 */
#include <err.h>
#include <fcntl.h>
#include <qplink.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#define MAX_CLIENTS 64
#define BUFFERS 256

/* A buffer is always either in the SRQ or being sent; its index is the work request's id. */
static char buffers[BUFFERS][256];
static struct ibv_mr *mr;
static struct qplink_qp_options shared = { .size = sizeof(shared),
					   .cap.max_send_wr = BUFFERS,
					   .sq_sig_all = 1 };
static struct qplink_conn *clients[MAX_CLIENTS];

static void *need(void *object, const char *what)
{
	if (!object)
		err(1, "cannot %s", what);
	return object;
}

static void post_receive(uint64_t id)
{
	struct ibv_sge sge = { (uintptr_t)buffers[id], sizeof(*buffers), mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

	if (ibv_post_srq_recv(shared.srq, &wr, &bad))
		errx(1, "cannot post a receive");
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *verbs = NULL;

	for (int i = 0; list && list[i] && !verbs; i++)
		if (!strcmp(ibv_get_device_name(list[i]), name))
			verbs = ibv_open_device(list[i]);
	if (list)
		ibv_free_device_list(list);
	if (!verbs)
		errx(1, "cannot open %s", name);
	return verbs;
}

static struct ibv_comp_channel *set_up_verbs(struct ibv_context *verbs)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = BUFFERS, .max_sge = 1 } };
	struct ibv_comp_channel *channel = need(ibv_create_comp_channel(verbs), "make a channel");

	shared.pd = need(ibv_alloc_pd(verbs), "make a PD");
	shared.srq = need(ibv_create_srq(shared.pd, &srq), "make an SRQ");
	shared.send_cq = need(ibv_create_cq(verbs, BUFFERS, NULL, channel, 0), "make a CQ");
	shared.recv_cq = shared.send_cq;
	mr = need(ibv_reg_mr(shared.pd, buffers, sizeof(buffers), IBV_ACCESS_LOCAL_WRITE),
		  "register memory");
	for (uint64_t id = 0; id < BUFFERS; id++)
		post_receive(id);
	if (fcntl(channel->fd, F_SETFL, O_NONBLOCK) || ibv_req_notify_cq(shared.recv_cq, 0))
		errx(1, "cannot ask for completion events");
	return channel;
}

static bool echo(const struct ibv_wc *wc)
{
	struct ibv_sge sge = { (uintptr_t)buffers[wc->wr_id], wc->byte_len, mr->lkey };
	struct ibv_send_wr wr = { .wr_id = wc->wr_id,
				  .sg_list = &sge,
				  .num_sge = wc->byte_len > 0,
				  .opcode = IBV_WR_SEND },
			   *bad;

	for (int i = 0; i < MAX_CLIENTS; i++) {
		if (clients[i] && qplink_qp(clients[i])->qp_num == wc->qp_num) {
			/* Data may overtake the READY event. It counts, and can be answered. */
			qplink_notify(clients[i]);
			return !ibv_post_send(qplink_qp(clients[i]), &wr, &bad);
		}
	}
	return false;
}

static void on_completions(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *unused;

	if (!ibv_get_cq_event(channel, &cq, &unused)) {
		ibv_ack_cq_events(cq, 1);
		ibv_req_notify_cq(cq, 0);
	}
	while (ibv_poll_cq(shared.recv_cq, 1, &wc) > 0)
		if (wc.status != IBV_WC_SUCCESS || wc.opcode != IBV_WC_RECV || !echo(&wc))
			post_receive(wc.wr_id);
}

static void on_request(struct qplink_conn *conn)
{
	int i = 0;

	while (i < MAX_CLIENTS && clients[i])
		i++;
	if (i == MAX_CLIENTS) {
		qplink_reject(conn, "full", 4);
	} else if (qplink_create_qp(conn, &shared) || qplink_accept_start(conn, NULL)) {
		warnx("%s", qplink_last_message());
	} else {
		clients[i] = conn;
		qplink_conn_set_user(conn, (void *)&clients[i]);
		return;
	}
	qplink_conn_close(conn);
}

static void on_event(const struct qplink_event *event, struct ibv_comp_channel *channel)
{
	switch (event->type) {
	case QPLINK_EVENT_REQUEST:
		on_request(event->conn);
		break;
	case QPLINK_EVENT_FAILED:
	case QPLINK_EVENT_DISCONNECTED:
		printf("%s: %s\n", qplink_reason_name(event->reason), event->message);
		*(struct qplink_conn **)event->user = NULL;
		on_completions(channel); /* the flush has given its buffers back */
		qplink_conn_close(event->conn);
		break;
	case QPLINK_EVENT_LISTEN_FAILED:
		errx(1, "%s", event->message);
	case QPLINK_EVENT_DEVICE_REMOVED: /* the removal may wait until we let go of it */
		if (!strcmp(event->device, ibv_get_device_name(channel->context->device)))
			errx(1, "%s was removed", event->device);
		break;
	default:
		break;
	}
}

int main(int argc, char **argv)
{
	struct qplink_listen_options options = { .size = sizeof(options) };
	struct qplink_event event = { .size = sizeof(event) };
	struct epoll_event readable = { .events = EPOLLIN };
	struct ibv_comp_channel *channel;
	struct qplink_listener *listener;
	struct qplink_context *context;
	const int epoll = epoll_create1(0);

	if (argc != 3)
		errx(2, "usage: event-server DEVICE SERVICE");
	setvbuf(stdout, NULL, _IOLBF, 0);
	channel = set_up_verbs(open_device(argv[1]));

	options.device = argv[1]; /* the PD and the SRQ work on this device alone */
	if (qplink_open(NULL, &context) || qplink_listen(context, argv[2], &options, &listener))
		errx(1, "%s", qplink_last_message());
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, qplink_fd(context), &readable) ||
	    epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &readable))
		err(1, "cannot set up epoll");
	puts("listening");

	for (;;) {
		epoll_wait(epoll, &readable, 1, -1);
		on_completions(channel);
		while (!qplink_get_event(context, &event, 0))
			on_event(&event, channel);
	}
}
