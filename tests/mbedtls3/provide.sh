#!/bin/bash
# Makes sure that mbedTLS 3.6 is at hand: under the prefix, or else as the system's own.
set -euo pipefail

prefix=${1:?usage: $0 PREFIX}
read -ra compiler <<<"${CC:-cc}"

is_at_hand() {
    "${compiler[@]}" -isystem "$prefix/include" -E -x c - >/dev/null 2>&1 <<'C'
#include <mbedtls/version.h>
#if MBEDTLS_VERSION_MAJOR != 3 || MBEDTLS_VERSION_MINOR != 6
#error
#endif
C
}

is_at_hand && exit 0
if ! command -v micromamba >/dev/null; then
    cat >&2 <<TEXT
This system's mbedTLS is not 3.6, and there is no micromamba to fetch conda-forge's. Either:
  - install micromamba, put it on PATH and run this again; or
  - install mbedTLS 3.6, with its static libraries, in a folder of your own, and run
    make test-mbedtls3 MBEDTLS3_PREFIX=FOLDER
TEXT
    exit 1
fi

echo "Installing mbedTLS 3.6 from conda-forge into $prefix"
micromamba create --yes --quiet --no-deps --prefix "$(realpath -m "$prefix")" \
    --override-channels --channel conda-forge 'mbedtls=3.6'
is_at_hand || { echo "Installed, but $prefix has no usable mbedTLS 3.6." >&2 && exit 1; }
