// SPDX-License-Identifier: BSD-2-Clause
/*
 * Copies standard input to another host's standard output, over four QPs on all the rails that
 * work. If a rail fails, the copy goes on over the others.
 *
 *   cc transfer.c -o transfer $(pkg-config --cflags --libs qplink)
 *   ./transfer SERVICE >copy         on one host
 *   ./transfer HOST SERVICE <file    on the other
 */
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <qplink.h>
#include <sched.h>
#include <stdio.h>

#define QPS 4

/* The two control messages. Both are big-endian. */
struct keys {
	uint64_t address;
	uint32_t rkey[QPS];
};
struct block {
	uint32_t size, checksum;
};

static struct qplink_context *context;
static struct qplink_conn *group;
static struct ibv_mr *mrs[QPS];
static uint8_t buffer[1 << 18];

static void check(int error)
{
	if (error)
		errx(1, "%s", qplink_last_message());
}

static uint32_t checksum(uint32_t size)
{
	uint32_t sum = 0;

	for (uint32_t i = 0; i < size; i++)
		sum = sum * 31 + buffer[i];
	return sum;
}

/* Each rail has its own PD. Only the receiver lets the peer write. */
static void register_buffer(unsigned int access)
{
	for (uint32_t i = 0; i < QPS; i++) {
		mrs[i] = ibv_reg_mr(qplink_pd(qplink_member(group, i)), buffer, sizeof(buffer),
				    access);
		if (!mrs[i])
			err(1, "cannot register memory");
	}
}

static void receive(const char *service)
{
	const struct qplink_listen_options options = { .size = sizeof(options), .max_qps = QPS };
	struct keys keys = { htobe64((uintptr_t)buffer) };
	struct qplink_listener *listener;
	struct block block;
	size_t size = sizeof(block);
	int error;

	check(qplink_listen(context, service, &options, &listener));
	check(qplink_get_request(listener, &group, QPLINK_FOREVER));
	if (!qplink_member(group, QPS - 1))
		errx(1, "the caller has fewer than %d QPs", QPS);
	check(qplink_create_qp(group, NULL));
	check(qplink_accept(group, NULL));
	register_buffer(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	for (uint32_t i = 0; i < QPS; i++)
		keys.rkey[i] = htobe32(mrs[i]->rkey);

	/* The keys invite the next block. */
	while (!(error = qplink_send_control(group, &keys, sizeof(keys))) &&
	       !(error = qplink_get_control(group, &block, &size, QPLINK_FOREVER))) {
		block.size = be32toh(block.size);
		if (block.size > sizeof(buffer) || be32toh(block.checksum) != checksum(block.size))
			errx(1, "a block is damaged");
		if (fwrite(buffer, block.size, 1, stdout) != 1 || fflush(stdout))
			err(1, "cannot write");
	}
	check(error != -ENODATA);
}

/* Giving up a QP whose path is dead flushes it, which is sooner than its retries would end. */
static int has_succeeded(struct qplink_conn *member)
{
	struct qplink_info info = { .size = sizeof(info) };
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(qplink_qp(member)->send_cq, 1, &wc))) {
		if (!qplink_get_info(member, &info) && info.path_state == QPLINK_PATH_DEAD)
			qplink_disconnect(member);
		sched_yield();
	}
	return count == 1 && wc.status == IBV_WC_SUCCESS;
}

/* Splits the block among the QPs that are left. Returns how many of them it has lost. */
static uint32_t write_block(uint32_t size, const struct keys *keys)
{
	uint32_t live[QPS], count = 0, lost = 0;

	for (uint32_t i = 0; i < QPS; i++)
		if (qplink_member(group, i))
			live[count++] = i;
	if (!count)
		errx(1, "every rail is lost");
	for (uint32_t n = 0; n < count; n++) {
		const uint32_t start = size * n / count, i = live[n];
		struct ibv_sge sge = { (uintptr_t)buffer + start, size * (n + 1) / count - start,
				       mrs[i]->lkey };
		struct ibv_send_wr *bad, wr = {
			.sg_list = &sge,
			.num_sge = sge.length > 0,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = IBV_SEND_SIGNALED,
			.wr.rdma = { be64toh(keys->address) + start, be32toh(keys->rkey[i]) },
		};

		if (ibv_post_send(qplink_qp(qplink_member(group, i)), &wr, &bad))
			errx(1, "cannot post a WRITE");
	}
	for (uint32_t n = 0; n < count; n++) {
		if (has_succeeded(qplink_member(group, live[n])))
			continue;
		warnx("lost QP %u", live[n]);
		qplink_conn_close(qplink_member(group, live[n]));
		lost++;
	}
	return lost;
}

static void transmit(const char *host, const char *service)
{
	const struct qplink_resolve_options path = { .size = sizeof(path),
						     .flags = QPLINK_RESOLVE_ALL_RAILS,
						     .qps = QPS };
	const struct qplink_conn_options options = { .size = sizeof(options),
						     .flags = QPLINK_CONN_WAIT,
						     .flow_label = 1 };
	struct keys keys;
	size_t size = sizeof(keys);
	uint32_t length;

	check(qplink_resolve(context, host, &path, &group));
	check(qplink_create_qp(group, NULL));
	check(qplink_connect(group, service, &options));
	register_buffer(0);
	check(qplink_get_control(group, &keys, &size, QPLINK_FOREVER));
	while ((length = (uint32_t)fread(buffer, 1, sizeof(buffer), stdin))) {
		const struct block block = { htobe32(length), htobe32(checksum(length)) };

		while (write_block(length, &keys))
			warnx("writing the block again");
		check(qplink_send_control(group, &block, sizeof(block)));
		check(qplink_get_control(group, &keys, &size, QPLINK_FOREVER));
	}
	if (ferror(stdin))
		err(1, "cannot read");
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 3)
		errx(2, "usage: transfer [HOST] SERVICE");
	check(qplink_open(NULL, &context));
	if (argc == 2)
		receive(argv[1]);
	else
		transmit(argv[1], argv[2]);
	check(qplink_finish(group, NULL, 0, 0));
	for (uint32_t i = 0; i < QPS; i++)
		ibv_dereg_mr(mrs[i]);
	qplink_close(context);
	return 0;
}
