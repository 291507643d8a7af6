/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The constants that applications, the daemon and the wire have in common.
 * Values never change; later releases may add more.
 */
#ifndef QPLINK_TYPES_H
#define QPLINK_TYPES_H

#define QPLINK_DEFAULT_PORT 7620
#define QPLINK_DEFAULT_SOCKET "/run/qplink/qplinkd.sock"

/* Bytes in a service name, a device name and a failure's sentence, without the NUL. */
#define QPLINK_SERVICE_MAX 63
#define QPLINK_DEVICE_MAX 63
#define QPLINK_MESSAGE_MAX 511

/* Bytes of private data in a request, an accept or a reject. */
#define QPLINK_DATA_MAX 4096
#define QPLINK_DATA_MAX_UD 512
#define QPLINK_DATA_MAX_UDAPL 68
#define QPLINK_DATA_MAX_CM_REQUEST 56
#define QPLINK_DATA_MAX_CM_ACCEPT 196
#define QPLINK_DATA_MAX_CM_REJECT 148

/* Bytes in a control message, and how many the peer may leave untaken. */
#define QPLINK_CONTROL_MAX 256
#define QPLINK_CONTROL_QUEUE 32

/* QPs in a group. */
#define QPLINK_GROUP_MAX 128

/* The Q_Key of a UD QP that qplink moves to INIT. librdmacm uses the same. */
#define QPLINK_QKEY 0x01234567U

/* How the handshake travels. */
enum qplink_transport {
	QPLINK_TRANSPORT_DEFAULT = 0, /* the daemon's network.transport */
	QPLINK_TRANSPORT_TCP = 1,
	QPLINK_TRANSPORT_UD = 2,
	QPLINK_TRANSPORT_SCM = 3, /* uDAPL over TCP */
	QPLINK_TRANSPORT_UCM = 4, /* uDAPL over UD */
	QPLINK_TRANSPORT_CM = 5,  /* the kernel's connection manager, as librdmacm uses it */
};

/* Who moves the QP to RTR and RTS. */
enum qplink_drive {
	QPLINK_DRIVE_AUTO = 0, /* a setting only: the daemon where the driver allows it */
	QPLINK_DRIVE_DAEMON = 1,
	QPLINK_DRIVE_CLIENT = 2, /* the library */
	QPLINK_DRIVE_MANUAL = 3, /* the application */
};

/* What is known of the path between a connection's two ports. */
enum qplink_path_state {
	QPLINK_PATH_UNCHECKED = 0, /* it cannot be tried, or has not been yet */
	QPLINK_PATH_WORKING = 1,   /* packets cross it both ways */
	QPLINK_PATH_DEAD = 2,
};

/* Why a call failed or a connection ended. */
enum qplink_reason {
	QPLINK_REASON_NONE = 0,
	QPLINK_REASON_CLOSED = 1,      /* this application ended it */
	QPLINK_REASON_PEER_CLOSED = 2, /* the other application ended it in order */
	QPLINK_REASON_PEER_DIED = 3,   /* the other process went away without closing */
	QPLINK_REASON_HOST_LOST = 4,   /* the other host fell silent */
	QPLINK_REASON_HOST_REBOOTED = 5,
	QPLINK_REASON_DEVICE_REMOVED = 6,
	QPLINK_REASON_PEER_DEVICE_REMOVED = 7,
	QPLINK_REASON_NO_DAEMON = 8,	   /* no qplinkd on this host */
	QPLINK_REASON_NO_DEVICE = 9,	   /* no usable RDMA port on this host */
	QPLINK_REASON_UNKNOWN_HOST = 10,   /* the name does not resolve */
	QPLINK_REASON_UNREACHABLE = 11,	   /* no route, or no answer from the host */
	QPLINK_REASON_NO_PEER_DAEMON = 12, /* the host answers, but no qplinkd does */
	QPLINK_REASON_NO_SERVICE = 13,
	QPLINK_REASON_SERVICE_TAKEN = 14,
	QPLINK_REASON_REJECTED = 15, /* by the listening application */
	QPLINK_REASON_TIMED_OUT = 16,
	QPLINK_REASON_CANCELLED = 17, /* the other application gave the handshake up */
	QPLINK_REASON_VERSION_MISMATCH = 18,
	QPLINK_REASON_QP_FAILED = 19, /* creating or moving the local QP failed */
	QPLINK_REASON_PEER_QP_FAILED = 20,
	QPLINK_REASON_DEPTH_TOO_LOW = 21,    /* a read depth is below a stated minimum */
	QPLINK_REASON_NO_PATH = 22,	     /* the two ends' ports or QPs do not fit together */
	QPLINK_REASON_BUSY = 23,	     /* the listener's queue is full */
	QPLINK_REASON_DAEMON_RESTARTED = 24, /* either daemon went away in mid-handshake */
	QPLINK_REASON_DENIED = 25,	     /* a rule forbids it */
	QPLINK_REASON_QUOTA = 26,
	QPLINK_REASON_AUTH_FAILED = 27,	 /* the two daemons do not share a key */
	QPLINK_REASON_INVALID = 28,	 /* a bad argument */
	QPLINK_REASON_NO_RESOURCES = 29, /* memory or descriptors ran out */
	QPLINK_REASON_PROTOCOL_ERROR = 30,
	QPLINK_REASON_CROSSED = 31,  /* another connection with the same key stands in its place */
	QPLINK_REASON_DRAINING = 32, /* an administrator has closed a host to new connections */
	QPLINK_REASON_ADMIN_CLOSED = 33, /* someone has ended it with `qplink end` */
};

#endif
