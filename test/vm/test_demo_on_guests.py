# SPDX-License-Identifier: BSD-2-Clause
"""What `./run demo` shows once its guests are up."""

import re

import demo


def test_the_demo_shows_a_clamped_read_depth(pair, capsys):
    demo.report(demo.on_pair(pair))

    assert re.search(r"rd_out, READs it issues +got 2 \(asked for 16\)", capsys.readouterr().out)
