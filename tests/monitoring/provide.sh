#!/bin/bash
# Puts promtool at the given path: the one on PATH, or else the one in the system's package.
# That package is only unpacked, since to install it would start a Prometheus server.
set -euo pipefail

target=$(realpath --no-symlinks -m "${1:?usage: $0 PATH}")
mkdir -p "$(dirname "$target")"

if found=$(command -v promtool); then
    ln -sf "$found" "$target"
    exit 0
fi
command -v apt-get >/dev/null || { echo "Put promtool on PATH, and run this again." >&2 && exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Debian 13 gives it a package of its own.
download() {
    apt-get -qq "$@" download promtool 2>/dev/null || apt-get -qq "$@" download prometheus
}

echo "Unpacking promtool from apt's package into $1"
if ! download 2>/dev/null; then
    # The machine's package lists are missing or stale. Lists of our own need no root.
    own_lists=(-o "Dir::State::lists=$scratch/lists" -o "Dir::Cache=$scratch/cache")
    mkdir -p lists/partial cache
    apt-get -qq "${own_lists[@]}" update
    download "${own_lists[@]}"
fi
dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
mv usr/bin/promtool "$target"
