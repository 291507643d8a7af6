/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks InfiniBand's subnet administrator (SA) for path records, through libibumad. */
#ifndef DAEMON_RDMA_SA_SA_QUERY_H
#define DAEMON_RDMA_SA_SA_QUERY_H

#include "proto/qp/negotiate.h"

/* It has no padding, and so can be a key. */
struct path_question {
	uint8_t sgid[GID_SIZE], dgid[GID_SIZE];
	uint16_t slid, dlid; /* the destination's is 0 if it is in another subnet */
	uint16_t pkey;	     /* 0: any partition that both ports are in */
};

enum path_verdict {
	PATH_UNANSWERED,
	PATH_DECLINED, /* the SA is there, but was busy or did not like the question */
	PATH_FOUND,
	PATH_NONE, /* the SA knows no such port, or the two have no partition in common */
};

struct path_answer {
	enum path_verdict verdict;
	struct path_record record; /* all 0 unless it was found */
};

/* Where a port finds its SA. */
struct sa_address {
	char device[QPLINK_DEVICE_MAX + 1];
	uint8_t port_num;
	uint16_t lid;
	uint8_t sl;
	uint16_t pkey_index; /* of the default partition */
	bool needs_grh;
};

/*
 * Sends all the questions, and waits up to two seconds for their answers, so it is for a worker.
 * @answers must be zeroed. Returns 0, or the positive errno that kept it from asking.
 */
int sa_query_paths(const struct sa_address *sa, const struct path_question *questions,
		   struct path_answer *answers, size_t count);

#endif
