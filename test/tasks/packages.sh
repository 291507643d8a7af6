# SPDX-License-Identifier: BSD-2-Clause
# Usage: packages [PYTEST ARGUMENT]...: build and try the rpms, the image and the DaemonSet

# Debian has no Kubernetes API server, so it comes from conda-forge unless it is on PATH.
need_api_server() {
	local folder=${XDG_CACHE_HOME:-$HOME/.cache}/qplink-tools/kubernetes

	export PATH=$PATH:$folder/bin
	! hash kube-apiserver etcd 2>/dev/null || return 0
	if ! command -v micromamba >/dev/null; then
		step "The test of the manifest needs kube-apiserver and etcd on PATH, or micromamba"
		return
	fi
	step "Installing kube-apiserver and etcd from conda-forge"
	quietly micromamba create -y -p "$folder" --override-channels -c conda-forge \
		kubernetes-server etcd || die "could not install them"
}

main() {
	need build guests packages
	need_api_server
	guest_tests test/vm/rpms.py test/vm/containers.py "$@"
	summarise
}
