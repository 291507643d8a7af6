// SPDX-License-Identifier: BSD-2-Clause
/* Every setting: its name, type, default, range and meaning. */
#include "daemon/config/table.h"

#include "daemon/config/value.h"
#include "lib/common/workers.h"

#define FIELD(section_, key_, field)                                                    \
	.section = #section_, .key = #key_, .offset = offsetof(struct settings, field), \
	.size = sizeof(((struct settings *)NULL)->field)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member's name cannot be in parentheses */
#define KEY(section_, key_) FIELD(section_, key_, section_.key_)
#define WISH(key_) FIELD(qp, key_, qp.defaults.key_)

#define RANGE(type_, initial_, min_, max_) \
	.type = &(type_), .initial = (initial_), .min = (min_), .max = (max_)
#define NUMBER(initial_, min_, max_) RANGE(type_number, #initial_, min_, max_)
#define DURATION(initial_, min_, max_) RANGE(type_duration, initial_, min_, max_)
#define SIZE(initial_, min_, max_) RANGE(type_size, initial_, min_, max_)
#define CHOICE(initial_, list) .type = &type_choice, .initial = (initial_), .choices = (list)
#define OPTIONAL(type_, word) .type = &(type_), .initial = (word), .optional = true
#define RESTART .needs_restart = true

#define COUNT_MAX 16777216

/* clang-format off */
static const struct choice switches[] = {
	{ "yes", true }, { "no", false }, { "on", true }, { "off", false },
	{ "true", true }, { "false", false }, { "1", true }, { "0", false }, { NULL, 0 },
};

static const struct choice log_levels[] = {
	{ "error", LEVEL_ERROR }, { "warning", LEVEL_WARN }, { "warn", LEVEL_WARN },
	{ "info", LEVEL_INFO }, { "debug", LEVEL_DEBUG }, { NULL, 0 },
};

static const struct choice transports[] = {
	{ "tcp", QPLINK_TRANSPORT_TCP }, { "ud", QPLINK_TRANSPORT_UD }, { NULL, 0 },
};

static const struct choice fallbacks[] = {
	{ "none", QPLINK_TRANSPORT_DEFAULT }, { "cm", QPLINK_TRANSPORT_CM }, { NULL, 0 },
};

static const struct choice drives[] = {
	{ "auto", QPLINK_DRIVE_AUTO }, { "daemon", QPLINK_DRIVE_DAEMON },
	{ "client", QPLINK_DRIVE_CLIENT }, { NULL, 0 },
};

static const struct choice mtus[] = {
	{ "256", 256 }, { "512", 512 }, { "1024", 1024 }, { "2048", 2048 }, { "4096", 4096 },
	{ NULL, 0 },
};

const struct setting setting_table[] = {
	{ KEY(daemon, socket), .type = &type_path, .initial = QPLINK_DEFAULT_SOCKET, RESTART,
	  .help = "The UNIX socket that applications connect to. QPLINK_SOCKET in the "
		  "environment replaces the default, here and in applications." },
	{ KEY(daemon, workers), NUMBER(64, 1, WORKERS_MAX), RESTART,
	  .help = "The most threads for calls that can block, such as moving a QP to RTR. One process gets at most half of them." },
	{ KEY(daemon, log_level), CHOICE("info", log_levels),
	  .help = "The least serious messages that are logged." },
	{ KEY(daemon, grace), DURATION("1s", 0, HOUR),
	  .help = "How long after its start the daemon lets callers wait for a service that it "
		  "does not know, so that listeners can register again." },

	{ KEY(network, port), NUMBER(7620, 1, UINT16_MAX), RESTART,
	  .help = "The TCP port to listen on, and to dial when a caller names none." },
	{ KEY(network, listen), OPTIONAL(type_addresses, "all"), RESTART,
	  .help = "The local addresses to listen on for peers." },
	{ KEY(network, transport), CHOICE("tcp", transports),
	  .help = "How handshakes travel unless the caller chooses: over one TCP channel for "
		  "each pair of hosts, or as datagrams on the RDMA fabric." },
	{ KEY(network, fallback), CHOICE("none", fallbacks),
	  .help = "What a caller that names no transport uses if the other host refuses qplinkd's "
		  "port. cm is the kernel's connection manager." },
	{ KEY(network, device), OPTIONAL(type_devices, "any"),
	  .help = "The RDMA devices for connections whose application names none." },
	{ KEY(network, subnet), OPTIONAL(type_subnets, "none"),
	  .help = "The subnets for RDMA traffic, for hosts that reach each other's daemons over "
		  "another network. This host calls only from them, and prefers them when it accepts." },
	{ KEY(network, check_paths), CHOICE("yes", switches), RESTART,
	  .help = "Whether to try each path with datagrams before it is used, and to watch it. "
		  "Turn it off only on a fabric that carries connections but drops UD." },
	{ KEY(network, path_records), CHOICE("no", switches),
	  .help = "Whether to ask InfiniBand's subnet administrator for each path's service "
		  "level, MTU, rate and router. The daemon must be allowed to open "
		  "/dev/infiniband/umad*." },
	{ KEY(network, greeting_timeout), DURATION("5s", 10 * MILLISECOND, HOUR),
	  .help = "How long a new TCP channel may take to connect and introduce itself." },
	{ KEY(network, idle_timeout), DURATION("10s", 10 * MILLISECOND, 30 * DAY),
	  .help = "How long a TCP channel stays open, and a path is watched, while it serves no "
		  "connection." },

	{ KEY(handshake, timeout), DURATION("30s", 10 * MILLISECOND, DAY),
	  .help = "How long a handshake may take, unless the application sets a deadline." },
	{ KEY(handshake, time_wait), DURATION("4s", 0, HOUR),
	  .help = "How long an ended connection is remembered, so that a late copy of its "
		  "request is not taken for a new one." },
	{ KEY(handshake, linger), DURATION("10min", 0, 30 * DAY),
	  .help = "How long an unanswered disconnect is kept for a peer that is away." },

	{ KEY(ud, window), SIZE("32KiB", KIB, 16 * MIB),
	  .help = "The most bytes sent to one peer and not yet answered." },
	{ KEY(ud, retry_min), DURATION("60ms", MILLISECOND, MINUTE),
	  .help = "The shortest wait before a datagram is sent again." },
	{ KEY(ud, retry_initial), DURATION("200ms", MILLISECOND, MINUTE),
	  .help = "The wait before a datagram is sent again, until the round trip to the peer "
		  "has been measured." },
	{ KEY(ud, retry_max), DURATION("2s", MILLISECOND, MINUTE),
	  .help = "The longest wait before a datagram is sent again." },
	{ KEY(ud, answer_delay), DURATION("25ms", 0, MINUTE),
	  .help = "How long a listener may think before the caller is told that it is still "
		  "deciding, which stops the request from being repeated." },
	{ KEY(ud, queue_depth), NUMBER(512, 16, 16384), RESTART,
	  .help = "The datagrams that a port's service QP holds in each direction." },

	{ KEY(peers, timeout), DURATION("10s", 100 * MILLISECOND, DAY),
	  .help = "How long a host may be silent, on TCP and on the fabric, before its "
		  "connections are reported lost." },
	{ KEY(peers, redial), DURATION("500ms", 10 * MILLISECOND, HOUR),
	  .help = "The pause between attempts to reach a peer's daemon that is away." },
	{ KEY(peers, forget), DURATION("1h", 100 * MILLISECOND, 30 * DAY),
	  .help = "How long a peer with no connections is remembered." },

	{ KEY(qp, drive), CHOICE("auto", drives),
	  .help = "Who moves a QP to RTR and RTS: the daemon, through the application's verbs "
		  "descriptor, or the client library. auto takes the daemon where the driver "
		  "keeps no QP state in user space." },
	{ WISH(rd_in), NUMBER(16, 0, DEPTH_MAX),
	  .help = "The RDMA READs and atomics that a caller's QP serves at once. 0 allows none. "
		  "An acceptor serves what its caller asks for, up to max_rd_in." },
	{ WISH(rd_out), NUMBER(16, 0, DEPTH_MAX),
	  .help = "The RDMA READs and atomics that a caller's QP has outstanding at once. It is "
		  "always lowered to what the peer serves. An acceptor takes what its caller "
		  "serves, up to max_rd_out." },
	{ WISH(min_rd_out), NUMBER(0, 0, DEPTH_MAX),
	  .help = "A connection is refused if its rd_out would be lower than this." },
	{ KEY(qp, max_rd_in), NUMBER(255, 0, DEPTH_MAX),
	  .help = "The highest rd_in that an application gets, whatever it asks for." },
	{ KEY(qp, max_rd_out), NUMBER(255, 0, DEPTH_MAX),
	  .help = "The highest rd_out that an application gets, whatever it asks for." },
	{ KEY(qp, total_rd_in), NUMBER(0, 0, INT32_MAX),
	  .help = "What the rd_in of all connections on one device add up to, whatever their "
		  "peers, before new ones get less. One user gets at most three quarters of what the others have left. 0 takes the device's own limit." },
	{ WISH(mtu), CHOICE("4096", mtus),
	  .help = "The largest path MTU, in bytes. Either port's own MTU may lower it." },
	{ WISH(timeout), NUMBER(17, 0, 31),
	  .help = "How long a QP waits for an acknowledgement: 4.096 microseconds times 2 to "
		  "this power, so 14 is 67 ms and 17 is 537 ms. 0 waits for ever." },
	{ WISH(retry_cnt), NUMBER(7, 0, 7),
	  .help = "How often a QP sends an unacknowledged packet again before it fails." },
	{ WISH(rnr_retry), NUMBER(7, 0, 7),
	  .help = "How often a QP tries again when the peer has no receive posted. 7 tries "
		  "for ever." },
	{ WISH(min_rnr_timer), NUMBER(12, 0, 31),
	  .help = "How long the peer must pause when no receive is posted, as a code: 1 is "
		  "0.01 ms, 12 is 0.64 ms, 31 is 492 ms and 0 is 655 ms." },
	{ WISH(traffic_class), NUMBER(0, 0, UINT8_MAX),
	  .help = "The traffic class. On RoCE v2 it is the IP header's DSCP times 4, plus the "
		  "ECN bits." },
	{ WISH(sl), NUMBER(0, 0, 15),
	  .help = "The service level." },
	{ WISH(pkey), RANGE(type_hex, "0", 0, UINT16_MAX),
	  .help = "The partition key itself, not its index. 0 takes that of the IPoIB interface, "
		  "or else the port's first with full membership." },
	{ WISH(hop_limit), NUMBER(64, 1, UINT8_MAX),
	  .help = "The routers that a packet may cross. On RoCE v2 the kernel takes the IP "
		  "route's limit instead." },

	{ KEY(limits, backlog), NUMBER(1024, 1, COUNT_MAX),
	  .help = "The undecided requests that a listener is given at once, unless it chooses." },
	{ KEY(limits, listener_queue), NUMBER(16384, 0, COUNT_MAX),
	  .help = "The requests that wait behind a listener's backlog. Further callers are "
		  "told that it is busy." },
	{ KEY(limits, peer_requests), NUMBER(32768, 1, COUNT_MAX),
	  .help = "The undecided requests from one peer." },
	{ KEY(limits, peers), NUMBER(16384, 1, COUNT_MAX),
	  .help = "The peers known at once." },
	{ KEY(limits, greetings), NUMBER(256, 1, COUNT_MAX),
	  .help = "The incoming TCP connections that have not yet introduced themselves." },
	{ KEY(limits, request_rate), NUMBER(100000, 1, COUNT_MAX),
	  .help = "The requests taken from one peer in a second." },
	{ KEY(limits, control_rate), NUMBER(100000, 1, COUNT_MAX),
	  .help = "The control messages and receipts sent to one peer in a second. Any more are delayed." },
	{ KEY(limits, output), SIZE("8MiB", 16 * KIB, GIB),
	  .help = "The unsent bytes held for one peer or client." },
	{ KEY(limits, user_clients), NUMBER(4096, 1, COUNT_MAX),
	  .help = "The library contexts that one user may have open." },
	{ KEY(limits, user_listeners), NUMBER(4096, 0, COUNT_MAX),
	  .help = "The listeners that one user may have." },
	{ KEY(limits, user_pending), NUMBER(65536, 1, COUNT_MAX),
	  .help = "The handshakes that one user may have under way." },
	{ KEY(limits, user_connections), NUMBER(1048576, 1, COUNT_MAX),
	  .help = "The connections that one user may have." },
	{ KEY(limits, user_descriptors), NUMBER(4096, 1, COUNT_MAX),
	  .help = "The verbs descriptors that the daemon holds for one user." },
	{ KEY(limits, user_new_peers), NUMBER(8192, 1, COUNT_MAX),
	  .help = "The hosts that one user may be calling and that have not answered yet. Keep "
		  "it well below peers." },
	{ KEY(limits, user_output), SIZE("512MiB", 16 * KIB, 2 * GIB),
	  .help = "The unsent bytes held for all of one user's clients. One that needs more is "
		  "dropped." },
	{ KEY(limits, metric_services), NUMBER(32, 0, 1024),
	  .help = "How many services get a label of their own in the metrics, in the order of their first use. Those with a [qp service] section always have one." },

	{ KEY(security, key_file), OPTIONAL(type_path, "none"),
	  .help = "The cluster key, made by qplink keygen. With one, peers must prove that they "
		  "hold it. The systemd credential qplink.key replaces the default." },
	{ KEY(security, require_key), CHOICE("no", switches),
	  .help = "Whether to refuse to start or reload without a cluster key, as when systemd "
		  "did not find the credential." },
	{ KEY(security, allow), OPTIONAL(type_subnets, "all"),
	  .help = "The subnets in which peers may be." },
	{ KEY(security, allow_udapl), CHOICE("no", switches),
	  .help = "Whether to talk to uDAPL peers, which cannot be authenticated, although a "
		  "key is set. Without a key they are always allowed." },
	{ KEY(security, allow_cm), CHOICE("no", switches),
	  .help = "Whether to talk to peers over the kernel's connection manager, which cannot be "
		  "authenticated, although a key is set. Without a key they are allowed." },
	{ KEY(security, allow_fabric_addresses), CHOICE("no", switches),
	  .help = "Whether to talk to peers known only by GID or LID, which cannot be "
		  "authenticated, although a key is set. Without a key they are always allowed." },
	{ KEY(security, admin_group), OPTIONAL(type_group, "none"),
	  .help = "The group whose members, like root, see every user's listeners and "
		  "connections." },
	{ KEY(security, operator_group), OPTIONAL(type_group, "none"),
	  .help = "The group whose members, like root and the daemon's user, may also drain the host and end any connection." },
	{ KEY(security, reserve), OPTIONAL(type_reservations, "none"),
	  .help = "Services on which only the named users may listen. A final * stands for any "
		  "ending, and the closest match decides. NAME covers NAME@ADDRESS too." },
};
/* clang-format on */

const size_t setting_count = sizeof(setting_table) / sizeof(setting_table[0]);
