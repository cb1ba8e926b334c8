#!/bin/bash
# Takes a file through a cell with egress, and audits one. That uses each library that the programs
# link.
set -euo pipefail

ampoule=$(realpath "${1:?usage: $0 AMPOULE}")
cd "$(mktemp -d)"
echo 42 >in
"$ampoule" run --allow example.org --copy-in in --artifact out -- cp in out
[[ $(<artifacts/out) == 42 ]] || { echo "The file has changed on its way." >&2 && exit 1; }
"$ampoule" audit >report || { cat report && exit 1; }
echo "$1 runs cells, and passes its audit."
