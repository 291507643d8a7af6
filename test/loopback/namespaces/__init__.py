# SPDX-License-Identifier: BSD-2-Clause
"""Hosts that are namespaces of this machine, with model adapters. They need no root."""

from .cluster import Cluster
from .host import LoopbackHost

__all__ = ["Cluster", "LoopbackHost"]
