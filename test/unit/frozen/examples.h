/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The messages whose bytes 1.0.0/bytes.txt holds, under the same names. Within a message all
 * fields differ, so that two cannot change places unseen; a message with several flags comes in
 * several forms. Names in the code may change here. Values may not, and new fields stay unset.
 */
#ifndef TEST_UNIT_FROZEN_EXAMPLES_H
#define TEST_UNIT_FROZEN_EXAMPLES_H

#include "daemon/security/tags.h"
#include "proto/engine/datagram.h"
#include "proto/ipc/ipc.h"
#include "proto/codec/native.h"
#include "proto/ipc/record.h"
#include "proto/codec/refusal.h"
#include "test/unit/proto_test.h"

/* clang-format off */
#define FOUR(n) (n), (n) + 1, (n) + 2, (n) + 3
#define SIXTEEN(n) { FOUR(n), FOUR((n) + 4), FOUR((n) + 8), FOUR((n) + 12) }
#define BYTES(text) { .data = (const uint8_t *)(text), .size = sizeof(text) - 1 }

#define BY_IP(n) { .kind = ADDRESS_IP, .bytes = SIXTEEN(n), .port = 0x1d00 + (n), .scope = 0x5c0000 + (n) }
#define BY_GID { .kind = ADDRESS_GID, .bytes = SIXTEEN(0x60), .qpn = 0x616263 }
#define BY_LID { .kind = ADDRESS_LID, .lid = 0x7172, .qpn = 0x737475 }
#define SOURCE_ID { .serial = 0x1112131415161718, .uid = 0x191a1b1c }
#define TARGET_ID { .serial = 0x2122232425262728, .uid = 0x292a2b2c }
#define IDS .src = SOURCE_ID, .dst = TARGET_ID
#define PROCESS { .context = 0x3132333435363738, .pid = 0x393a3b3c, .birth = 0x3d3e3f40 }
#define OTHER_PROCESS { .context = 0x4142434445464748, .pid = 0x494a4b4c, .birth = 0x4d4e4f50 }
#define HOST { .boot = SIXTEEN(0xb0), .port = 0x1dc4 }
#define PORT { .gid = SIXTEEN(0xc0), .lid = 0x5152, .fabric = FABRIC_ROCE_V1, .mtu = MTU_2048 }

#define OFFER_FIELDS \
	.port = { .gid = SIXTEEN(0xd0), .lid = 0x5354, .fabric = FABRIC_ROCE_V2, .mtu = MTU_4096 }, \
	.qpn = 0x555657, .psn = 0x58595a, .pkey = 0x8b5c, .qp_kind = QP_RC, .rd_in = 0x21, \
	.rd_out = 0x22, .min_rd_out = 0x23, .traffic_class = 0x6a, .sl = 0x0d
#define OTHER_OFFER { \
	.port = { .gid = SIXTEEN(0xe0), .lid = 0x6364, .fabric = FABRIC_INFINIBAND, .mtu = MTU_512 }, \
	.qpn = 0x656667, .psn = 0x68696a, .pkey = 0x8b6c, .qp_kind = QP_UC, .rd_in = 0x31, \
	.rd_out = 0x32, .min_rd_out = 0x33, .traffic_class = 0x7a, .sl = 0x0e }
#define PLAN { \
	.dgid = SIXTEEN(0xf0), .dest_qpn = 0x818283, .rq_psn = 0x848586, .sq_psn = 0x878889, \
	.dlid = 0x8a8b, .pkey_index = 0x8c8d, .qp_kind = QP_RC, .port_num = 0x09, \
	.sgid_index = 0x0a, .mtu = MTU_1024, .rd_in = 0x41, .rd_out = 0x42, .timeout = 0x11, \
	.retry_cnt = 6, .rnr_retry = 7, .min_rnr_timer = 0x0c, .traffic_class = 0x43, .sl = 0x0b, \
	.hop_limit = 0x44, .is_global = true }

#define HELLO_FIELDS \
	.version_min = 1, .version_max = 9, .id = HOST, .epoch = 0x9192939495969798, \
	.started = 0xa1a2a3a4a5a6a7a8, .generation = 0xa9aaabac, .fabric = PORT, \
	.service_qpn = 0xadaeaf, .name = "host.example"
#define PROBE(echo) { .token = 0x9192939495969798, .size = 0x0234, .mtu = MTU_1024, .wants_echo = (echo) }

static const struct hello asking_hello = { HELLO_FIELDS, .called = BY_IP(0x10) };
static const struct hello answering_hello = { HELLO_FIELDS, .called = BY_GID, .is_answer = true };

static const struct native_example {
	const char *name;
	struct msg msg;
} native_examples[] = {
	{ "native.hello", { .op = MSG_HELLO, .hello = &asking_hello } },
	{ "native.hello.answer", { .op = MSG_HELLO, .hello = &answering_hello } },
	{ "native.ping", { .op = MSG_PING, .generation = 0xa1a2a3a4 } },
	{ "native.pong", { .op = MSG_PONG, .generation = 0xa5a6a7a8 } },
	{ "native.goodbye", { .op = MSG_GOODBYE } },
	{ "native.probe", { .op = MSG_PROBE, .probe = PROBE(true) } },
	{ "native.echo", { .op = MSG_ECHO, .probe = PROBE(false) } },
	{ "native.receipt", { .op = MSG_RECEIPT, .probe = PROBE(false) } },
	{ "native.req", { .op = MSG_REQ, .src = SOURCE_ID, .generation = 0xa1a2a3a4,
		.offer = { OFFER_FIELDS }, .process = PROCESS, .data = BYTES("asked\0\xff"),
		.timeout_ms = 0xa5a6a7a8, .called = SIXTEEN(0x70), .service = "service" } },
	{ "native.rep", { .op = MSG_REP, IDS, .generation = 0xa1a2a3a4, .offer = OTHER_OFFER,
		.process = PROCESS, .data = BYTES("granted") } },
	{ "native.rtu", { .op = MSG_RTU, IDS } },
	{ "native.rej", { .op = MSG_REJ, IDS, .reason = QPLINK_REASON_REJECTED,
		.text = BYTES("cause"), .data = BYTES("refused") } },
	{ "native.dreq", { .op = MSG_DREQ, IDS, .reason = QPLINK_REASON_PEER_DIED,
		.text = BYTES("cause"), .data = BYTES("last") } },
	{ "native.drep", { .op = MSG_DREP, IDS } },
	{ "native.wait", { .op = MSG_WAIT, IDS } },
	{ "native.sync", { .op = MSG_SYNC, IDS, .process = PROCESS, .your_process = OTHER_PROCESS } },
	{ "native.synced", { .op = MSG_SYNCED, IDS } },
};

#define CLIENT(operation) .op = (operation), .handle = 0x8102030405060708, .data = BYTES("data\0\xff")
#define ROUTE { .transport = QPLINK_TRANSPORT_UCM, .peer = BY_GID, .source = BY_IP(0x10), \
	.device = "mlx5_0", .port_num = 0x08 }
#define RESOLVE { .route = ROUTE, .count = 4, .peers = { BY_IP(0x20), BY_LID, BY_IP(0x30), BY_IP(0x40) } }
#define RESOLVED { .route = ROUTE, .local = BY_IP(0x20), .port = PORT, .drive = QPLINK_DRIVE_DAEMON }
#define LISTEN_FIELDS .service = "service", .device = "mlx5_0", .backlog = 0xa1a2a3a4
#define START_FIELDS \
	.options = { .rd_in = 0x101, .rd_out = 0x102, .min_rd_out = 0x103, .mtu = 0x104, \
		.timeout = 0x105, .retry_cnt = 0x106, .rnr_retry = 0x107, .min_rnr_timer = 0x108, \
		.traffic_class = 0x109, .sl = OPTION_UNSET, .pkey = 0x10b, .hop_limit = 0x10c }, \
	.qp_kind = QP_UC, .drive = QPLINK_DRIVE_CLIENT, .qpn = 0xa1a2a3, .qp_handle = 0xa4a5a6a7, \
	.verbs = 0x9192939495969798
#define REQUEST_FIELDS \
	.listener = 0x9192939495969798, .path = RESOLVED, .plan = PLAN, .uid = 0xa1a2a3a4, \
	.pid = 0xa5a6a7a8, .max_rd_in = 0xa9
#define DEVICE(how) { CLIENT(IPC_DEVICE), .device = { .name = "mlx5_0", .change = (how) } }

static const struct client_example {
	const char *name;
	struct ipc_msg msg;
} client_examples[] = {
	{ "client.hello", { CLIENT(IPC_HELLO), .hello = { .version_min = 1, .version_max = 9,
		.context = 0x9192939495969798, .timeout_ms = 0xa1a2a3a4 } } },
	{ "client.resolve", { CLIENT(IPC_RESOLVE), .resolve = RESOLVE } },
	{ "client.listen", { CLIENT(IPC_LISTEN),
		.listen = { LISTEN_FIELDS, .address = BY_IP(0x10), .udapl = true } } },
	{ "client.connect", { CLIENT(IPC_CONNECT), .start = { START_FIELDS, .route = ROUTE,
		.service = "service", .timeout_ms = 0xa8a9aaab } } },
	{ "client.accept", { CLIENT(IPC_ACCEPT), .start = { START_FIELDS } } },
	{ "client.reject", { CLIENT(IPC_REJECT) } },
	{ "client.moved", { CLIENT(IPC_MOVED) } },
	{ "client.notify", { CLIENT(IPC_NOTIFY) } },
	{ "client.close", { CLIENT(IPC_CLOSE),
		.end = { .reason = QPLINK_REASON_QP_FAILED, .text = BYTES("cause") } } },
	{ "client.verbs_add", { CLIENT(IPC_VERBS_ADD), .verbs = { .name = "mlx5_0" } } },
	{ "client.verbs_drop", { CLIENT(IPC_VERBS_DROP) } },
	{ "client.claim", { CLIENT(IPC_CLAIM) } },
	{ "client.registered", { CLIENT(IPC_REGISTERED) } },
	{ "client.bye", { CLIENT(IPC_BYE) } },
	{ "client.query", { CLIENT(IPC_QUERY), .query = { .topic = "devices", .host = RESOLVE } } },
	{ "client.resolved", { CLIENT(IPC_RESOLVED), .resolved = RESOLVED } },
	{ "client.listening", { CLIENT(IPC_LISTENING),
		.listen = { LISTEN_FIELDS, .own_uid_only = true } } },
	{ "client.request", { CLIENT(IPC_REQUEST),
		.request = { REQUEST_FIELDS, .offer = { OFFER_FIELDS }, .authenticated = true } } },
	{ "client.request.udapl", { CLIENT(IPC_REQUEST),
		.request = { REQUEST_FIELDS, .offer = { OFFER_FIELDS, .rd_out_fixed = true } } } },
	{ "client.move", { CLIENT(IPC_MOVE),
		.move = { .plan = PLAN, .offer = OTHER_OFFER, .port = PORT } } },
	{ "client.ready", { CLIENT(IPC_READY), .ready = { .plan = PLAN, .offer = OTHER_OFFER,
		.port = PORT, .record = BYTES("record") } } },
	{ "client.ended", { CLIENT(IPC_ENDED),
		.end = { .reason = QPLINK_REASON_HOST_LOST, .text = BYTES("A sentence.") } } },
	{ "client.released", { CLIENT(IPC_RELEASED) } },
	{ "client.device.added", DEVICE(IPC_DEVICE_ADDED) },
	{ "client.device.changed", DEVICE(IPC_DEVICE_CHANGED) },
	{ "client.device.removed", DEVICE(IPC_DEVICE_REMOVED) },
	{ "client.row", { CLIENT(IPC_ROW) } },
	{ "client.done", { CLIENT(IPC_DONE) } },
};

static const struct field_example {
	const char *name;
	struct ipc_field field;
} field_examples[] = {
	{ "field.text", { .key = "device", .type = IPC_FIELD_TEXT, .text = "mlx5_0" } },
	{ "field.number", { .key = "count", .type = IPC_FIELD_NUMBER, .number = 0x9192939495969798 } },
	{ "field.flag", { .key = "active", .type = IPC_FIELD_FLAG, .number = 1 } },
};

#define CLAIM_FIELDS .local = SOURCE_ID, .remote = TARGET_ID, .host = HOST, .peer_process = PROCESS
#define RECORD_FIELDS \
	.service = "service", .device = "mlx5_0", .offer = { OFFER_FIELDS }, .peer_offer = OTHER_OFFER, \
	.plan = PLAN, .rd_in_asked = OPTION_UNSET, .rd_out_asked = 0x0102, .started_at = 0x0192939495969798

static const struct record_example {
	const char *name;
	struct record record;
} record_examples[] = {
	{ "record.tcp", { RECORD_FIELDS, .transport = QPLINK_TRANSPORT_TCP,
		.claim = { CLAIM_FIELDS, .address = BY_IP(0x10), .link = LINK_STREAM },
		.drive = QPLINK_DRIVE_CLIENT, .is_caller = true, .peer = BY_IP(0x20) } },
	{ "record.ud", { RECORD_FIELDS, .transport = QPLINK_TRANSPORT_UD,
		.claim = { CLAIM_FIELDS, .address = BY_GID, .link = LINK_DATAGRAM },
		.drive = QPLINK_DRIVE_MANUAL, .is_caller = false, .peer = BY_LID } },
};

#define KEY_IDS { .ids = { 0xa1a2a3a4, 0xa5a6a7a8 } }
#define REFUSAL(why) { .kind = (why), .keys = KEY_IDS, .epoch = 0x9192939495969798, .called = BY_GID }

static const struct key_ids offered_keys = KEY_IDS;

static const struct refusal_example {
	const char *name;
	struct refusal_frame refusal;
} refusal_examples[] = {
	{ "refusal.key_needed", REFUSAL(REFUSAL_KEY_NEEDED) },
	{ "refusal.no_key", REFUSAL(REFUSAL_NO_KEY) },
	{ "refusal.wrong_key", REFUSAL(REFUSAL_WRONG_KEY) },
	{ "refusal.address", REFUSAL(REFUSAL_ADDRESS) },
	{ "refusal.fabric", REFUSAL(REFUSAL_FABRIC) },
	{ "refusal.known_by_ip", REFUSAL(REFUSAL_KNOWN_BY_IP) },
	{ "refusal.not_now", REFUSAL(REFUSAL_NOT_NOW) },
};

#define HEADER_FIELDS .version = 1, .src_epoch = 0x9192939495969798, \
	.dst_epoch = 0x8182838485868788, .sequence = 0x7172737475767778

/* Each holds the one frame "native.hello". The tag is made with the session's second key. */
static const struct datagram_example {
	const char *name;
	struct datagram_header header;
} datagram_examples[] = {
	{ "datagram.plain", { HEADER_FIELDS } },
	{ "datagram.tagged", { HEADER_FIELDS, .tagged = true } },
};

static const struct session tag_session = {
	.origin = { .id = 1 },
	.secret = { .name = { FOUR(0x01) }, .keys = { SIXTEEN(0x10), SIXTEEN(0x20) } },
	.sends_with = 1,
	.checks_with = 1,
};

/* What the files in 1.0.0/keys hold; "one.key" has only the first. */
static const struct key file_keys[] = {
	{ .id = 0x1a2b3c4d, .secret = { FOUR(0x00), FOUR(0x04), FOUR(0x08), FOUR(0x0c),
					FOUR(0x10), FOUR(0x14), FOUR(0x18), FOUR(0x1c) } },
	{ .id = 0xfe6f7a8b, .secret = { FOUR(0xe0), FOUR(0xe4), FOUR(0xe8), FOUR(0xec),
					FOUR(0xf0), FOUR(0xf4), FOUR(0xf8), FOUR(0xfc) } },
};
/* clang-format on */

#endif
