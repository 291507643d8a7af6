# SPDX-License-Identifier: BSD-2-Clause
"""What sets one kind of adapter apart from another: one table for each."""

from collections.abc import Callable
from dataclasses import dataclass

from .verbs import GidType, LinkLayer, QpType, Transport


def up_to_power_of_two(depth: int) -> int:
    return 1 << (depth - 1).bit_length() if depth else 0


@dataclass(frozen=True)
class Profile:
    driver: str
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
    # The depths that the adapter really uses, given those that it was asked for.
    round_rd_in: Callable[[int], int] = up_to_power_of_two
    round_rd_out: Callable[[int], int] = up_to_power_of_two
    refuses_high_rd_in: bool = True
    refuses_high_rd_out: bool = True
    # Whether a responder fails a READ that arrives while it serves as many as its depth.
    enforces_rd_in: bool = True
    retries_for_ever_at_7: bool = False
    # Whether a removal cuts off the open contexts, instead of waiting for them to be closed.
    disassociates: bool = True


# drivers/infiniband/sw/rxe: rxe_param.h, rxe_qp_chk_attr, rxe_qp_from_attr and rxe_completer.
RXE = Profile(
    driver="rxe",
    driver_id=14,
    max_rd_in=128,
    max_rd_out=128,
    max_res_rd_atom=258048,
    qp_types=(QpType.RC, QpType.UC, QpType.UD),
    gid_slots=1024,
    refuses_high_rd_in=False,
    enforces_rd_in=False,
    retries_for_ever_at_7=True,
    disassociates=False,
)
