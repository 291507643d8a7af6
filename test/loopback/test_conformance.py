# SPDX-License-Identifier: BSD-2-Clause
"""One verbs program gives the same answers on the model of rxe and on the real driver."""

import pytest

REFUSED = """receive_in_reset reset_to_rtr reset_to_err init_without_port init_with_a_psn
    init_to_rts rtr_without_grh rtr_again rts_too_deep send_in_init"""
TAKEN = "init init_again receive_in_init rtr rts err reset init_after_reset"
EXPECTED = {
    **dict.fromkeys(REFUSED.split(), "EINVAL"),
    **dict.fromkeys(TAKEN.split(), "ok"),
    **dict.fromkeys(["send", "write", "read"], "success"),
    "depths": "128 128 258048",
    "port": "mtu 1024, lid 0, 1024 GIDs, 1 P_Key",
    "needs_grh": "1",
    "rtr_from_an_empty_gid_slot": "ENODATA",
    "rtr_to_nobody": "ETIMEDOUT",
    "depths_for_3_and_5": "4 8",
    "flushed_receive": "Work Request Flushed Error",
    "destroy_a_used_cq": "EBUSY",
    "ece": "EOPNOTSUPP",
    "send_without_a_receive": "RNR retry counter exceeded",
    "send_into_a_short_receive": "remote operation error",
    "write_with_a_wrong_key": "remote access error",
    "read_without_access": "remote invalid request error",
    "read_at_depth_0": "remote invalid request error",
    "write_with_another_mtu": "remote invalid request error",
    "write_to_a_flushed_qp": "transport retry counter exceeded",
}


@pytest.mark.soft_roce
def test_the_model_of_rxe_answers_as_the_driver_does(a):
    lines = a.run("conformance").stdout.splitlines()

    assert dict(line.split("=", 1) for line in lines) == EXPECTED
