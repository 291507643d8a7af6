# SPDX-License-Identifier: BSD-2-Clause
"""What sets one kind of adapter apart from another: one table for each.

Kernel functions are in drivers/infiniband/hw/NAME/, and those of a provider in rdma-core's
providers/NAME/. What firmware refuses beyond them is unknown, and is not modelled.
"""

import errno
from collections.abc import Callable
from dataclasses import dataclass, replace

from .verbs import Access, GidType, LinkLayer, QpType, Transport

RC, UC, UD = QpType.RC, QpType.UC, QpType.UD
V1_AND_V2 = (GidType.ROCE_V1, GidType.ROCE_V2)
EVERY_ACCESS = Access.REMOTE_READ | Access.REMOTE_WRITE | Access.REMOTE_ATOMIC
# What iboe_get_mtu in include/rdma/ib_addr.h takes off an interface's MTU.
ROCE_HEADERS = 96


def up_to_power_of_two(depth: int) -> int:
    return 1 << (depth - 1).bit_length() if depth else 0


@dataclass(frozen=True)
class Profile:
    driver_id: int
    max_rd_in: int
    max_rd_out: int
    max_res_rd_atom: int
    qp_types: tuple[QpType, ...]
    gid_slots: int
    gid_types: tuple[GidType, ...] = (GidType.ROCE_V2,)
    link_layer: LinkLayer = LinkLayer.ETHERNET
    transport: Transport = Transport.IB
    pkey_slots: int = 1
    has_srq: bool = True
    max_recv_sge: int = 32
    ethernet_lid: int = 0
    requires_grh: bool = False
    # What it takes off the interface's MTU to get the port's.
    mtu_headers: int = ROCE_HEADERS
    refuses_mtu_above_interface: bool = False
    always_uses_port_mtu: bool = False
    # The depths that the adapter really uses, given those that it was asked for.
    round_rd_in: Callable[[int], int] = up_to_power_of_two
    round_rd_out: Callable[[int], int] = up_to_power_of_two
    refuses_high_rd_in: bool = True
    refuses_high_rd_out: bool = True
    # Whether a responder fails a READ that arrives while it serves as many as its depth.
    enforces_rd_in: bool = True
    access_always_on: int = 0
    keeps_access: bool = False
    # Whether RESET leads to an error state that INIT cannot leave, and from which states.
    reset_breaks_used_qp: bool = False
    reset_breaks_new_qp: bool = False
    # If not 0, a send fails with this errno unless the provider itself has applied RTS.
    error_without_providers_rts: int = 0
    # Whether the provider refuses to send unless ibv_qp.state says RTS.
    checks_cached_state: bool = False
    # A vendor id and the options that the firmware has.
    ece: tuple[int, int] | None = None
    retries_for_ever_at_7: bool = False
    # A SEND that is too long for its receive is "malformed", not the usual "invalid request".
    blames_a_short_receive: bool = False
    # Whether a removal cuts off the open contexts, instead of waiting for them to be closed.
    disassociates: bool = True


# drivers/infiniband/sw/rxe. test_conformance.py compares this one with the real driver.
RXE = Profile(
    driver_id=14,
    max_rd_in=128,  # rxe_param.h
    max_rd_out=128,
    max_res_rd_atom=258048,
    qp_types=(RC, UC, UD),  # rxe_qp_chk_init
    gid_slots=1024,
    refuses_high_rd_in=False,  # rxe_qp_chk_attr
    enforces_rd_in=False,  # rxe_prepare_res
    retries_for_ever_at_7=True,  # rxe_completer
    blames_a_short_receive=True,  # send_data_in
    disassociates=False,
)

MLX5_ROCE = Profile(
    driver_id=1,
    max_rd_in=16,  # mlx5_ib_query_device has the firmware's; mlx5_ib_modify_qp refuses more
    max_rd_out=16,
    max_res_rd_atom=16 << 17,
    qp_types=(RC, UC, UD, QpType.XRC_SEND, QpType.XRC_RECV),  # check_qp_type
    gid_slots=255,
    gid_types=V1_AND_V2,  # get_core_cap_flags
    error_without_providers_rts=errno.ENOMEM,  # the provider's set_qp_operational_state
    ece=(0x15B3, 0x30000002),  # the provider's mlx5_query_ece; the options are made up
)

MLX5_INFINIBAND = replace(
    MLX5_ROCE,
    link_layer=LinkLayer.INFINIBAND,
    gid_slots=8,
    gid_types=(GidType.IB,),
    pkey_slots=128,  # mlx5_query_hca_port
)

# An SR-IOV function: get_core_cap_flags, and rdma_check_ah_attr in core/verbs.c.
MLX5_INFINIBAND_GRH = replace(MLX5_INFINIBAND, requires_grh=True)

IRDMA = Profile(
    driver_id=9,
    max_rd_in=127,  # irdma_query_device
    max_rd_out=255,
    max_res_rd_atom=0,
    qp_types=(RC, UD),  # irdma_validate_qp_attrs
    gid_slots=32,
    has_srq=False,  # irdma_dev_ops, for the E810
    ethernet_lid=1,  # irdma_query_port
    mtu_headers=0,
    # irdma_sc_get_encoded_ird_size. irdma_modify_qp_roce passes over a depth of 0.
    round_rd_in=lambda depth: next(n for n in (2, 8, 32, 64, 128) if n >= (depth or 127)),
    round_rd_out=lambda depth: depth or 255,
    keeps_access=True,  # irdma_modify_qp_roce
    reset_breaks_used_qp=True,  # irdma_modify_qp_roce
)

BNXT_RE = Profile(
    driver_id=6,
    max_rd_in=126,  # bnxt_qplib_get_dev_attr
    max_rd_out=126,
    max_res_rd_atom=0,
    qp_types=(RC, UD),  # __from_ib_qp_type
    gid_slots=256,
    gid_types=V1_AND_V2,
    refuses_mtu_above_interface=True,  # bnxt_re_modify_qp, like the next two
    refuses_high_rd_out=False,
    access_always_on=Access.REMOTE_READ | Access.REMOTE_WRITE,
    round_rd_in=lambda depth: depth or 1,  # __filter_modify_flags
    round_rd_out=lambda depth: min(depth or 1, 126),
    error_without_providers_rts=errno.EINVAL,  # the provider's bnxt_re_modify_qp
)

IONIC = Profile(
    driver_id=21,
    max_rd_in=16,  # ionic_query_device
    max_rd_out=16,
    max_res_rd_atom=16,
    qp_types=(RC, UD),  # ionic_create_qp
    gid_slots=256,
    round_rd_in=lambda depth: (1 << depth.bit_length()) - 1,  # ionic_modify_qp_cmd
    round_rd_out=lambda depth: (1 << (depth + 1).bit_length() - 1) - 1,
    checks_cached_state=True,  # the provider's ionic_post_send
)

ERDMA = Profile(
    driver_id=19,
    max_rd_in=128,  # erdma_query_device
    max_rd_out=128,
    max_res_rd_atom=128 << 17,
    qp_types=(RC,),  # erdma_qp_validate_attr; the provider has no address handles
    gid_slots=32,
    has_srq=False,
    max_recv_sge=1,  # ERDMA_MAX_RECV_SGE
    mtu_headers=0,  # erdma_query_port
    # erdma_modify_qp passes neither the depths, nor the MTU, nor the access to the device.
    refuses_high_rd_in=False,
    refuses_high_rd_out=False,
    round_rd_in=lambda depth: 128,
    round_rd_out=lambda depth: 128,
    always_uses_port_mtu=True,
    access_always_on=EVERY_ACCESS,
)

EFA = Profile(
    driver_id=17,
    max_rd_in=0,  # efa_query_device
    max_rd_out=0,
    max_res_rd_atom=0,
    qp_types=(UD,),  # efa_qp_validate_attr
    gid_slots=1,
    gid_types=(GidType.IB,),
    link_layer=LinkLayer.UNSPECIFIED,  # efa_port_link_layer
    transport=Transport.UNSPECIFIED,
    has_srq=False,
)

ROCE_PROFILES = {
    "rxe": RXE,
    "mlx5": MLX5_ROCE,
    "irdma": IRDMA,
    "bnxt_re": BNXT_RE,
    "ionic": IONIC,
    "erdma": ERDMA,
}
INFINIBAND_PROFILES = {"mlx5_ib": MLX5_INFINIBAND, "mlx5_vf": MLX5_INFINIBAND_GRH}
