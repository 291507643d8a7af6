// SPDX-License-Identifier: BSD-2-Clause
/* Fuzzes the uDAPL codec, reading each input as a stream, a datagram and a service's name. */
#include <stdio.h>

#include "proto/codec/udapl.h"
#include "test/fuzz/fuzz.h"

static bool bytes_equal(struct bytes a, struct bytes b)
{
	return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

static bool addresses_equal(const struct udapl_address *a, const struct udapl_address *b)
{
	return a->family == b->family && a->lid == b->lid && a->qpn == b->qpn &&
	       !memcmp(a->gid, b->gid, GID_SIZE) && a->qp_type == b->qp_type;
}

static struct udapl_msg write_and_read(enum udapl_carrier carrier, const struct udapl_msg *udapl,
				       uint8_t buffer[UDAPL_MSG_MAX])
{
	const struct bytes written = { buffer, udapl_write(carrier, udapl, buffer) };
	struct udapl_msg copy;
	size_t used;

	assert(udapl_read(carrier, written, &copy, &used) == UDAPL_GOOD && used == written.size);
	assert(copy.op == udapl->op);
	return copy;
}

static void check_wire_round_trip(enum udapl_carrier carrier, const struct udapl_msg *udapl)
{
	uint8_t buffer[UDAPL_MSG_MAX];
	const struct udapl_msg copy = write_and_read(carrier, udapl, buffer);

	assert(copy.version == udapl->version && copy.long_header == udapl->long_header);
	assert(copy.rd_in == udapl->rd_in && copy.mtu == udapl->mtu && copy.rtns == udapl->rtns);
	assert(addresses_equal(&copy.saddr, &udapl->saddr));
	assert(addresses_equal(&copy.daddr, &udapl->daddr));
	assert(copy.sport == udapl->sport && copy.dport == udapl->dport);
	assert(copy.sqpn == udapl->sqpn && copy.dqpn == udapl->dqpn);
	assert(copy.s_id == udapl->s_id && copy.d_id == udapl->d_id);
	assert(bytes_equal(copy.data, udapl->data));
}

/* What we take a message to mean, a peer like us would take from our own words for it. */
static void check_meaning(enum udapl_carrier carrier, const struct udapl_msg *udapl)
{
	uint8_t buffer[UDAPL_MSG_MAX];
	struct udapl_msg ours;
	struct msg msg, again;
	struct fault fault;

	if (udapl_to_msg(carrier, udapl, &msg, &fault)) {
		assert(fault.reason && is_sentence(fault.text));
		return;
	}
	if (msg.op == MSG_REQ || msg.op == MSG_REP) {
		assert(msg.offer.qpn && msg.offer.qpn <= QPN_MAX);
		assert(msg.offer.port.mtu >= MTU_256 && msg.offer.port.mtu <= MTU_4096);
	}
	assert(!msg.reason == (msg.op != MSG_REJ && msg.op != MSG_DREQ));
	assert(udapl_from_msg(&msg, &ours));
	ours = write_and_read(carrier, &ours, buffer);
	assert(!udapl_to_msg(carrier, &ours, &again, &fault));
	assert(again.op == msg.op && again.reason == msg.reason);
	assert(again.offer.qpn == msg.offer.qpn && again.offer.rd_in == msg.offer.rd_in);
	assert(!memcmp(&again.offer.port, &msg.offer.port, sizeof(msg.offer.port)));
	assert(bytes_equal(again.data, msg.data));
}

/* Returns the length of the message, or 0 if there is none. */
static size_t read_one(enum udapl_carrier carrier, struct bytes input)
{
	struct udapl_msg udapl;
	size_t used;
	const enum udapl_verdict verdict = udapl_read(carrier, input, &udapl, &used);

	/* A reader that waits for more has room for it. */
	if (verdict == UDAPL_INCOMPLETE)
		assert(carrier == UDAPL_SCM && input.size < UDAPL_MSG_MAX);
	if (verdict != UDAPL_GOOD)
		return 0;
	assert(used && used <= input.size && udapl.data.size <= QPLINK_DATA_MAX_UDAPL);
	check_wire_round_trip(carrier, &udapl);
	check_meaning(carrier, &udapl);
	return used;
}

static void check_qualifier(const uint8_t *data, size_t size)
{
	char service[QPLINK_SERVICE_MAX + 1] = "", name[sizeof("65535")];
	struct fault fault;
	uint16_t qualifier;

	memcpy(service, data, MIN(size, QPLINK_SERVICE_MAX));
	qualifier = udapl_qualifier(service, &fault);
	snprintf(name, sizeof(name), "%u", qualifier);
	assert(qualifier ? !strcmp(name, service) : is_sentence(fault.text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t at = 0, used;

	check_qualifier(data, size);
	read_one(UDAPL_UCM, (struct bytes){ data, size });
	while ((used = read_one(UDAPL_SCM, (struct bytes){ data + at, size - at })))
		at += used;
	return 0;
}
