// SPDX-License-Identifier: BSD-2-Clause
/* QP attributes, datagram headers, P_Keys and the check of a descriptor: none needs a device. */
#include "daemon/rdma/service_qp/datagram.h"
#include "daemon/rdma/mover/mover.h"
#include "lib/common/qp_attr.h"
#include "daemon/rdma/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static void remote_reads_come_with_rtr_and_only_with_a_depth(void **state)
{
	struct qp_plan plan = { .qp_kind = QP_RC, .rd_in = 4, .rd_out = 2 };
	struct ibv_qp_attr attr;

	qp_attr_init(&plan, &attr);
	assert_int_equal(attr.qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
	assert_true(qp_attr_rtr(&plan, &attr) & IBV_QP_ACCESS_FLAGS);
	assert_int_equal(attr.qp_access_flags, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
						       IBV_ACCESS_REMOTE_ATOMIC);
	assert_int_equal(attr.max_dest_rd_atomic, 4);
	qp_attr_rts(&plan, &attr);
	assert_int_equal(attr.max_rd_atomic, 2);
	plan.rd_in = 0;
	qp_attr_rtr(&plan, &attr);
	assert_int_equal(attr.qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
}

static void uc_gets_no_reliable_attributes(void **state)
{
	const struct qp_plan plan = { .qp_kind = QP_UC };
	struct ibv_qp_attr attr;

	assert_false(qp_attr_rtr(&plan, &attr) &
		     (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	assert_int_equal(qp_attr_rts(&plan, &attr), IBV_QP_STATE | IBV_QP_SQ_PSN);
}

static int time_out(void *arg, struct ibv_qp_attr *attr, int mask)
{
	int *times = arg;

	return (*times)-- > 0 ? ETIMEDOUT : 0;
}

static void rtr_is_tried_twice_and_its_failure_is_explained(void **state)
{
	const struct qp_plan plan = { .qp_kind = QP_RC, .port_num = 1, .dlid = 7, .mtu = MTU_2048 };
	enum ibv_qp_state stage;
	struct fault fault;

	assert_int_equal(qp_move(&plan, time_out, &(int){ 1 }, &stage), 0);
	assert_int_equal(qp_move(&plan, time_out, &(int){ 2 }, &stage), ETIMEDOUT);
	qp_move_fault(&fault, &plan, "mlx5_0", plan.dgid, stage, ETIMEDOUT);
	assert_int_equal(fault.reason, QPLINK_REASON_QP_FAILED);
	assert_non_null(strstr(fault.text, "RTR failed on mlx5_0 port 1"));
	assert_non_null(strstr(fault.text, "to LID 7, MTU 2048"));
}

static void a_failed_rtr_on_roce_names_both_gids(void **state)
{
	const uint8_t source[GID_SIZE] = { [10] = 0xff, 0xff, 192, 0, 2, 1 };
	const struct qp_plan plan = { .dgid = { [10] = 0xff, 0xff, 198, 51, 100, 2 },
				      .is_global = true,
				      .sgid_index = 3 };
	struct fault fault;

	qp_move_fault(&fault, &plan, "mlx5_0", source, IBV_QPS_RTR, ENETUNREACH);
	assert_non_null(strstr(fault.text, "::ffff:192.0.2.1 (index 3) to ::ffff:198.51.100.2"));
}

static void an_ipv4_header_is_found_behind_stale_bytes(void **state)
{
	const uint8_t header[GRH_SIZE] = { 0x60, [20] = 0x45, 0,    0,	 0x40, 0,    0,
					   0x40, 0,	      0x40, 17,	 0xb6, 0xa9, 192,
					   0,	 2,	      1,    192, 0,    2,    2 };
	const struct port port = { .is_ethernet = true };
	struct service_peer from;

	datagram_source(&port, &(struct ibv_wc){ .src_qp = 17 }, header, &from);
	assert_string_equal(gid_text(from.port.gid).text, "::ffff:192.0.2.1");
	assert_string_equal(gid_text(from.local_gid).text, "::ffff:192.0.2.2");
	assert_int_equal(from.qpn, 17);
}

static void a_grh_tells_the_fabric_and_infiniband_may_lack_one(void **state)
{
	uint8_t header[GRH_SIZE] = { 0x60, [6] = 17, [8] = 0xfd, [23] = 1, 0xfe, [39] = 2 };
	struct ibv_wc completion = { .slid = 9, .wc_flags = IBV_WC_GRH };
	struct port port = { .is_ethernet = true };
	struct service_peer from;

	datagram_source(&port, &completion, header, &from);
	assert_int_equal(from.port.fabric, FABRIC_ROCE_V2);
	assert_string_equal(gid_text(from.port.gid).text, "fd00::1");
	header[6] = 0x1b;
	datagram_source(&port, &completion, header, &from);
	assert_int_equal(from.port.fabric, FABRIC_ROCE_V1);

	port.is_ethernet = false;
	datagram_source(&port, &completion, header, &from);
	assert_true(datagram_is_global(&port, &from));
	completion.wc_flags = 0;
	datagram_source(&port, &completion, header, &from);
	assert_false(datagram_is_global(&port, &from));
	assert_int_equal(from.port.lid, 9);
}

static void a_pkey_is_found_by_value_and_full_membership_wins(void **state)
{
	uint16_t pkeys[] = { 0xffff, 0x0012, 0, 0x8012, 0x0034 };
	struct device device = { .name = "ib0" };
	const struct port port = { .device = &device, .pkeys = pkeys, .pkey_count = 5 };
	struct fault fault;
	uint16_t index;

	assert_int_equal(port_find_pkey(&port, 0x0012, &index, &fault), 0);
	assert_int_equal(index, 3);
	assert_int_equal(port_find_pkey(&port, 0x8034, &index, &fault), 0);
	assert_int_equal(index, 4);
	assert_true(port_find_pkey(&port, 0x8000, &index, &fault) < 0);
}

static struct fault move_fault;

static void move_ended(struct move *move, const struct fault *fault)
{
	assert_non_null(fault);
	move_fault = *fault;
}

static void assert_descriptor_refused(int fd, const char *words)
{
	struct device device = { .name = "rxe0", .driver_id = 14, .references = 1 };
	const struct qp_plan plan = { .qp_kind = QP_RC };
	struct move move = { .done = move_ended };
	struct workers *workers = workers_new(2);
	struct mover *driver = mover_new(workers);
	struct verbs_file *file = verbs_file_new(driver, fd, &device, 1);

	move_start(&move, file, 0, &plan, plan.dgid);
	verbs_file_put(file);
	workers_free(workers);
	mover_free(driver);
	assert_non_null(strstr(move_fault.text, words));
	assert_int_equal(fcntl(fd, F_GETFD), -1);
	assert_int_equal(device.references, 1);
}

static void a_descriptor_of_another_kind_is_refused_and_closed(void **state)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	close(ends[1]);
	assert_descriptor_refused(ends[0], "not an RDMA device");
	assert_descriptor_refused(open("/dev/null", O_RDONLY), "another device");
}

static void a_depth_keeps_to_the_limits_of_the_qp_and_of_the_wire(void **state)
{
	assert_int_equal(device_depth_limit(16), 16);
	assert_int_equal(device_depth_limit(1024), 255);
}

static void qps_share_the_devices_depth_as_drivers_round_it(void **state)
{
	struct depth_pool pool = { 0 };
	uint8_t first = 0, second = 0;

	assert_int_equal(depth_pool_limit(&pool, 26, 1, first), 16);
	depth_pool_hold(&pool, 1, &first, 9);
	assert_int_equal(depth_pool_limit(&pool, 26, 1, first), 16);
	assert_int_equal(depth_pool_limit(&pool, 26, 1, second), 4);
	depth_pool_hold(&pool, 1, &second, 4);
	depth_pool_hold(&pool, 1, &second, 3);
	assert_int_equal(depth_pool_limit(&pool, 26, 1, 0), 0);
	depth_pool_hold(&pool, 1, &first, 0);
	assert_int_equal(depth_pool_limit(&pool, 26, 1, 0), 16);
	depth_pool_hold(&pool, 1, &second, 0);
	assert_null(pool.shares);
}

static void each_user_leaves_a_quarter_to_the_next(void **state)
{
	static const uint32_t expected[] = { 48, 12, 3, 1 };
	struct depth_pool pool = { 0 };
	uint8_t held[4][8] = { 0 };

	for (uint32_t uid = 0; uid < 4; uid++) {
		uint32_t taken = 0;

		for (int qp = 0; qp < 8; qp++) {
			depth_pool_hold(&pool, uid, &held[uid][qp],
					depth_pool_limit(&pool, 64, uid, 0));
			taken += held[uid][qp];
		}
		assert_int_equal(taken, expected[uid]);
	}
	for (uint32_t i = 0; i < 32; i++)
		depth_pool_hold(&pool, i / 8, &held[i / 8][i % 8], 0);
	assert_int_equal(pool.taken, 0);
}

static void a_pool_may_be_unlimited_ample_or_overdrawn(void **state)
{
	struct depth_pool pool = { 0 };
	uint8_t held = 0;

	depth_pool_hold(&pool, 1, &held, 255);
	assert_int_equal(depth_pool_limit(&pool, 0, 1, 0), 255);
	assert_int_equal(depth_pool_limit(&pool, 1024, 1, 0), 255);
	/* As when a new connection gets in before an old one is registered again. */
	assert_int_equal(depth_pool_limit(&pool, 4, 1, 0), 0);
	depth_pool_hold(&pool, 1, &held, 0);
}

static void the_total_depth_is_the_setting_or_what_the_device_enforces(void **state)
{
	const struct device ionic = { .driver_id = 21, .total_rd_in = 16 };
	const struct device rxe = { .driver_id = 14, .total_rd_in = 258048 };
	const struct device qedr = { .driver_id = 11 };
	const struct device mlx5 = { .driver_id = 1, .max_rd_in = 16, .total_rd_in = 4096 };
	const struct device hns = { .driver_id = 12, .max_rd_in = 16, .total_rd_in = 16 };

	assert_int_equal(device_total_rd_in(&mlx5, 0), 4096);
	assert_int_equal(device_total_rd_in(&hns, 0), 0);
	assert_int_equal(device_total_rd_in(&ionic, 0), 0);
	assert_int_equal(device_total_rd_in(&ionic, 4096), 4096);
	assert_int_equal(device_total_rd_in(&rxe, 0), 0);
	assert_int_equal(device_total_rd_in(&qedr, 0), 0);
}

static void the_daemon_never_moves_a_qp_whose_provider_must_see_it(void **state)
{
	static const uint32_t mlx5_bnxt_ocrdma_qedr_hns_mana_ionic[] = { 1, 6, 7, 11, 12, 20, 21 };
	const struct device irdma = { .driver_id = 9 };

	for (size_t i = 0; i < 7; i++) {
		const struct device device = { .driver_id =
						       mlx5_bnxt_ocrdma_qedr_hns_mana_ionic[i] };

		assert_int_equal(device_drive(&device, QPLINK_DRIVE_DAEMON), QPLINK_DRIVE_CLIENT);
	}
	assert_int_equal(device_drive(&irdma, QPLINK_DRIVE_AUTO), QPLINK_DRIVE_CLIENT);
	assert_int_equal(device_drive(&irdma, QPLINK_DRIVE_DAEMON), QPLINK_DRIVE_DAEMON);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(remote_reads_come_with_rtr_and_only_with_a_depth),
		cmocka_unit_test(a_depth_keeps_to_the_limits_of_the_qp_and_of_the_wire),
		cmocka_unit_test(qps_share_the_devices_depth_as_drivers_round_it),
		cmocka_unit_test(each_user_leaves_a_quarter_to_the_next),
		cmocka_unit_test(a_pool_may_be_unlimited_ample_or_overdrawn),
		cmocka_unit_test(the_total_depth_is_the_setting_or_what_the_device_enforces),
		cmocka_unit_test(the_daemon_never_moves_a_qp_whose_provider_must_see_it),
		cmocka_unit_test(uc_gets_no_reliable_attributes),
		cmocka_unit_test(rtr_is_tried_twice_and_its_failure_is_explained),
		cmocka_unit_test(a_failed_rtr_on_roce_names_both_gids),
		cmocka_unit_test(an_ipv4_header_is_found_behind_stale_bytes),
		cmocka_unit_test(a_grh_tells_the_fabric_and_infiniband_may_lack_one),
		cmocka_unit_test(a_pkey_is_found_by_value_and_full_membership_wins),
		cmocka_unit_test(a_descriptor_of_another_kind_is_refused_and_closed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
