# SPDX-License-Identifier: BSD-2-Clause
# Holds the folders to the layers that layers.txt lists.

# check_layers [PATH]...: reads the whole tree, and reports the faults at or under the paths.
check_layers() {
	build plain
	step layers
	list_files . |
		python3 test/tasks/lib/layers.py test/tasks/lib/layers.txt "$(build_folder plain)" "$@"
}
