# SPDX-License-Identifier: BSD-2-Clause
dist_doc_DATA += doc/library.md
dist_doc_DATA += doc/simulation.md doc/wire-format.md
