# SPDX-License-Identifier: BSD-2-Clause
dist_doc_DATA += doc/library.md
