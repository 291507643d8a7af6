// SPDX-License-Identifier: BSD-2-Clause
/* The table of reasons, and the names of the other public constants. */
#include "proto/base/fault.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

struct reason {
	const char *name;
	int error;
	const char *advice;
};

#define REASON(code, name, error, advice) [QPLINK_REASON_##code] = { name, error, advice }

static const struct reason reasons[REASON_COUNT] = {
	REASON(NONE, "none", 0, "nothing went wrong"),
	REASON(CLOSED, "closed", ECANCELED, "this application closed it"),
	REASON(PEER_CLOSED, "peer_closed", ECONNRESET, "the other application closed it"),
	REASON(PEER_DIED, "peer_died", ECONNRESET,
	       "the other process exited or was killed without closing it"),
	REASON(HOST_LOST, "host_lost", EHOSTDOWN,
	       "the host fell silent for peers.timeout; check that it is up and its links are"),
	REASON(HOST_REBOOTED, "host_rebooted", ECONNRESET, "the host has rebooted; connect again"),
	REASON(DEVICE_REMOVED, "device_removed", ENODEV, "the local RDMA device was removed"),
	REASON(PEER_DEVICE_REMOVED, "peer_device_removed", ECONNRESET,
	       "the other host's RDMA device was removed"),
	REASON(NO_DAEMON, "no_daemon", ENOTCONN,
	       "qplinkd is not running on this host; start it, or set QPLINK_SOCKET"),
	REASON(NO_DEVICE, "no_device", ENODEV,
	       "this host has no active RDMA port; see `qplink devices`"),
	REASON(UNKNOWN_HOST, "unknown_host", ENXIO, "the host name does not resolve"),
	REASON(UNREACHABLE, "unreachable", EHOSTUNREACH,
	       "the host cannot be reached; check its address, the routes and any firewall"),
	REASON(NO_PEER_DAEMON, "no_peer_daemon", ECONNREFUSED,
	       "no qplinkd answers there; start it, or check the port"),
	REASON(NO_SERVICE, "no_service", ECONNREFUSED,
	       "nothing listens for that service there; start the server, or check the name"),
	REASON(SERVICE_TAKEN, "service_taken", EADDRINUSE,
	       "another listener has that service; stop it, or pick another name"),
	REASON(REJECTED, "rejected", ECONNREFUSED,
	       "the listening application rejected the request"),
	REASON(TIMED_OUT, "timed_out", ETIMEDOUT, "the caller's deadline passed"),
	REASON(CANCELLED, "cancelled", ECONNABORTED, "the other application gave up"),
	REASON(VERSION_MISMATCH, "version_mismatch", EPROTONOSUPPORT,
	       "the two sides share no protocol version; upgrade the older one"),
	REASON(QP_FAILED, "qp_failed", EIO, "the local QP could not be set up"),
	REASON(PEER_QP_FAILED, "peer_qp_failed", EREMOTEIO,
	       "the other host could not set up its QP"),
	REASON(DEPTH_TOO_LOW, "depth_too_low", ERANGE,
	       "the read depth would be below a stated minimum; raise rd_in on the other side"),
	REASON(NO_PATH, "no_path", ENETUNREACH,
	       "the two hosts have no RDMA ports that fit together; see `qplink devices`"),
	REASON(BUSY, "busy", EBUSY, "the listener has too many requests waiting; try again later"),
	REASON(DAEMON_RESTARTED, "daemon_restarted", ECONNABORTED,
	       "a qplinkd went away in the middle of the handshake; connect again"),
	REASON(DENIED, "denied", EACCES, "a rule forbids it; ask the administrator"),
	REASON(QUOTA, "quota", EDQUOT, "a quota is used up; see [limits] in qplinkd.conf"),
	REASON(AUTH_FAILED, "auth_failed", EKEYREJECTED,
	       "the two daemons do not share a cluster key; check security.key_file on both"),
	REASON(INVALID, "invalid", EINVAL, "an argument is not valid"),
	REASON(NO_RESOURCES, "no_resources", ENOMEM, "memory or descriptors ran out"),
	REASON(PROTOCOL_ERROR, "protocol_error", EPROTO,
	       "the other side sent something that qplink does not understand"),
	REASON(CROSSED, "crossed", EALREADY,
	       "another connection with the same key stands in its place; use that one"),
	REASON(DRAINING, "draining", ECONNREFUSED,
	       "the host is being drained, and makes no new connections; use another"),
	REASON(ADMIN_CLOSED, "admin_closed", ECONNABORTED, "an administrator ended it"),
};

static const struct reason *find_reason(enum qplink_reason reason)
{
	static const struct reason unknown = { "unknown", EIO,
					       "the reason is from a later release of qplink" };

	return (unsigned int)reason < REASON_COUNT ? &reasons[reason] : &unknown;
}

const char *reason_name(enum qplink_reason reason)
{
	return find_reason(reason)->name;
}

int reason_errno(enum qplink_reason reason)
{
	return find_reason(reason)->error;
}

const char *reason_advice(enum qplink_reason reason)
{
	return find_reason(reason)->advice;
}

bool reason_is_worth_waiting_out(enum qplink_reason reason)
{
	return reason == QPLINK_REASON_NO_SERVICE || reason == QPLINK_REASON_NO_PEER_DAEMON ||
	       reason == QPLINK_REASON_UNREACHABLE || reason == QPLINK_REASON_BUSY;
}

enum qplink_reason reason_for_peer(enum qplink_reason reason)
{
	switch (reason) {
	case QPLINK_REASON_CLOSED:
		return QPLINK_REASON_PEER_CLOSED;
	case QPLINK_REASON_DEVICE_REMOVED:
		return QPLINK_REASON_PEER_DEVICE_REMOVED;
	case QPLINK_REASON_QP_FAILED:
	case QPLINK_REASON_INVALID:
		return QPLINK_REASON_PEER_QP_FAILED;
	case QPLINK_REASON_NO_DEVICE:
		return QPLINK_REASON_NO_PATH;
	case QPLINK_REASON_NO_DAEMON:
		return QPLINK_REASON_NO_PEER_DAEMON;
	case QPLINK_REASON_UNKNOWN_HOST:
	case QPLINK_REASON_SERVICE_TAKEN:
		/* These fail a resolve or a listen, so they never end a connection. */
		return QPLINK_REASON_PROTOCOL_ERROR;
	default:
		return reason;
	}
}

int fault_set(struct fault *fault, enum qplink_reason reason, const char *format, ...)
{
	const int error = reason_errno(reason);
	va_list arguments;

	fault->reason = reason;
	va_start(arguments, format);
	vsnprintf(fault->text, sizeof(fault->text), format, arguments);
	va_end(arguments);
	return -error;
}

const char *transport_name(enum qplink_transport transport)
{
	static const char *const names[] = { "default", "tcp", "ud", "scm", "ucm", "cm" };

	return (size_t)transport < sizeof(names) / sizeof(*names) ? names[transport] : "unknown";
}

const char *drive_name(enum qplink_drive drive)
{
	static const char *const names[] = { "auto", "daemon", "client", "manual" };

	return (size_t)drive < sizeof(names) / sizeof(*names) ? names[drive] : "unknown";
}

const char *path_state_name(enum qplink_path_state state)
{
	static const char *const names[] = { "unchecked", "working", "dead" };

	return (size_t)state < sizeof(names) / sizeof(*names) ? names[state] : "unknown";
}
