#!/bin/bash
# Builds a Containerfile with no registry and no daemon, and leaves no container storage behind.
#
#   build.sh NAME:TAG CONTAINERFILE CONTEXT OUT.tar     also writes OUT.digest
set -euo pipefail

[ $# = 4 ] || { echo "usage: $0 NAME:TAG CONTAINERFILE CONTEXT OUT.tar" >&2; exit 2; }
name=$1 containerfile=$2 context=$3 archive=$4

storage=$(mktemp -d)
trap 'chmod -R u+w "$storage"; rm -rf "$storage"' EXIT
buildah=(buildah --root "$storage/root" --runroot "$storage/run" --storage-driver vfs)

# With a fixed time, the same files give the same digest.
"${buildah[@]}" bud --quiet --pull-never --timestamp 0 --tag "$name" --file "$containerfile" \
    "$context" >/dev/null
rm -f "$archive"
"${buildah[@]}" push --quiet --digestfile "${archive%.tar}.digest" "$name" "oci-archive:$archive:$name"
