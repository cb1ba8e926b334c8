#!/bin/bash
# Runs a command with ROOT as its root, and the present folder at /src.
set -euo pipefail

root=${1:?usage: $0 ROOT COMMAND...}
shift
exec env -i PATH=/usr/bin bwrap --bind "$root" / --bind . /src --chdir /src --dev /dev \
    --bind /proc /proc --tmpfs /tmp --die-with-parent "$@"
