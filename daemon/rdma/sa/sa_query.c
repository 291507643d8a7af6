// SPDX-License-Identifier: BSD-2-Clause
/* Writes SubnAdmGet(PathRecord) packets, and reads their answers. */
#include "daemon/rdma/sa/sa_query.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/sa.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <stdlib.h>
#include <string.h>

#define TRY_MS 500
#define RETRIES 2
#define SA_QPN 1

/* The GUID at which the SA takes packets with a GRH, as in the kernel's update_sm_ah(). */
#define SA_GUID UINT64_C(0x0200000000000002)

/* The bits of the component mask, which says which fields of a question count. */
enum path_component {
	COMPONENT_DGID = 1 << 2,
	COMPONENT_SGID = 1 << 3,
	COMPONENT_DLID = 1 << 4,
	COMPONENT_SLID = 1 << 5,
	COMPONENT_REVERSIBLE = 1 << 11,
	COMPONENT_PATH_COUNT = 1 << 12,
	COMPONENT_PKEY = 1 << 13,
};

/* The MTU, the rate and the lifetime share their byte with a selector. */
#define VALUE_MASK 0x3f

struct session {
	const struct sa_address *sa;
	int port, agent;
	void *buffer; /* libibumad's header, followed by one packet */
};

static void write_question(struct umad_sa_packet *packet, const struct path_question *question,
			   uint32_t number)
{
	struct ibv_path_record record = {
		.dlid = htobe16(question->dlid),
		.slid = htobe16(question->slid),
		.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
		.pkey = htobe16(question->pkey),
	};

	*packet = (struct umad_sa_packet){
		.mad_hdr = {
			.base_version = UMAD_BASE_VERSION,
			.mgmt_class = UMAD_CLASS_SUBN_ADM,
			.class_version = UMAD_SA_CLASS_VERSION,
			.method = UMAD_METHOD_GET,
			.tid = htobe64(number + UINT64_C(1)),
			.attr_id = htobe16(UMAD_SA_ATTR_PATH_REC),
		},
		/* With the base LID as the source, the path needs no source path bits. */
		.comp_mask = htobe64(COMPONENT_DGID | COMPONENT_SGID | COMPONENT_SLID |
				     COMPONENT_REVERSIBLE | COMPONENT_PATH_COUNT |
				     (question->dlid ? COMPONENT_DLID : 0) |
				     (question->pkey ? COMPONENT_PKEY : 0)),
	};
	memcpy(record.dgid.raw, question->dgid, GID_SIZE);
	memcpy(record.sgid.raw, question->sgid, GID_SIZE);
	memcpy(packet->data, &record, sizeof(record));
}

static int send_question(const struct session *session, const struct path_question *question,
			 uint32_t number)
{
	const struct sa_address *sa = session->sa;

	memset(session->buffer, 0, umad_size());
	write_question(umad_get_mad(session->buffer), question, number);
	umad_set_addr_net(session->buffer, htobe16(sa->lid), htobe32(SA_QPN), sa->sl,
			  htobe32(UMAD_QKEY));
	umad_set_pkey(session->buffer, sa->pkey_index);
	if (sa->needs_grh) {
		ib_mad_addr_t *address = umad_get_mad_addr(session->buffer);
		const uint64_t guid = htobe64(SA_GUID);

		address->grh_present = 1;
		memcpy(address->gid, question->sgid, GID_SIZE - sizeof(guid));
		memcpy(address->gid + GID_SIZE - sizeof(guid), &guid, sizeof(guid));
	}
	return -umad_send(session->port, session->agent, session->buffer,
			  sizeof(struct umad_sa_packet), TRY_MS, RETRIES);
}

static struct path_answer read_answer(const struct umad_sa_packet *packet)
{
	const unsigned int status = be16toh(packet->mad_hdr.status);
	struct path_answer answer = { PATH_FOUND };
	struct ibv_path_record record;

	if (status >> 8 == UMAD_SA_STATUS_NO_RECORDS || status >> 8 == UMAD_SA_STATUS_INVALID_GID)
		return (struct path_answer){ PATH_NONE };
	memcpy(&record, packet->data, sizeof(record));
	answer.record = (struct path_record){
		.dlid = be16toh(record.dlid),
		.pkey = be16toh(record.pkey),
		.sl = be16toh(record.qosclass_sl) & 0xf,
		.mtu = record.mtu & VALUE_MASK,
		.rate = record.rate & VALUE_MASK,
		.packet_life = record.packetlifetime & VALUE_MASK,
		.hop_limit = (uint8_t)be32toh(record.flowlabel_hoplimit),
		.traffic_class = record.tclass,
	};
	if (status || !answer.record.dlid || answer.record.mtu < MTU_256 ||
	    answer.record.mtu > MTU_4096)
		return (struct path_answer){ PATH_DECLINED };
	return answer;
}

/* Each question comes back once: answered, or with a status after its last try. */
static void receive_answers(const struct session *session, struct path_answer *answers,
			    size_t count)
{
	const struct umad_sa_packet *packet = umad_get_mad(session->buffer);

	for (size_t i = 0; i < count; i++) {
		int size = sizeof(*packet);
		uint32_t number;

		if (umad_recv(session->port, session->buffer, &size, TRY_MS * (RETRIES + 2)) < 0)
			return;
		/* The kernel overwrites the upper half of the id. */
		number = (uint32_t)be64toh(packet->mad_hdr.tid) - 1;
		if (number < count && !umad_status(session->buffer) &&
		    packet->mad_hdr.method == UMAD_METHOD_GET_RESP)
			answers[number] = read_answer(packet);
	}
}

int sa_query_paths(const struct sa_address *sa, const struct path_question *questions,
		   struct path_answer *answers, size_t count)
{
	struct session session = { .sa = sa, .port = umad_open_port(sa->device, sa->port_num) };
	int error = 0;

	if (session.port < 0)
		return -session.port;
	session.agent =
		umad_register(session.port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 0, NULL);
	/* The header's size is known only once a port has been opened. */
	session.buffer = calloc(1, umad_size() + sizeof(struct umad_sa_packet));
	if (session.agent < 0 || !session.buffer)
		error = session.buffer ? -session.agent : ENOMEM;
	for (uint32_t i = 0; !error && i < count; i++)
		error = send_question(&session, &questions[i], i);
	if (!error)
		receive_answers(&session, answers, count);
	free(session.buffer);
	umad_close_port(session.port);
	return error;
}
