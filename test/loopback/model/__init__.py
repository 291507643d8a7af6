# SPDX-License-Identifier: BSD-2-Clause
"""Model adapters and the fabric between them, behind the preload in ../verbs.

The model does what the kernel, the provider and the adapter would do together. Its rules come from
the drivers' sources, never from what qplink happens to do, and each names the function it follows.
One thread serves every process. A test that reads or changes the model holds `Model.lock`.
"""

from .adapter import Device, Interface, Network, Port
from .profiles import RXE, Profile
from .server import Model

__all__ = ["RXE", "Device", "Interface", "Model", "Network", "Port", "Profile"]
