#!/bin/bash
# Runs a command, and fails if any sanitized program wrote a report meanwhile, even one whose exit
# status and output nobody looked at. tests/support/sanitizer.c is the writing side.
#
#   watch-sanitizers.sh BOARD COMMAND...
set -euo pipefail

board=$1
shift

# Cells run as other users, so anyone may write to the file. The folder is new, so it is ours.
folder=$(dirname "$board")
rm -rf "$folder"
mkdir -m 755 "$folder"
trap 'rm -rf "$folder"' EXIT
truncate --size 1M "$board"
chmod 666 "$board"

status=0
"$@" || status=$?

# The first 8 bytes count those that are used.
reports=$(tail --bytes +9 "$board" | tr -d '\0')
if [[ $reports =~ Sanitizer|runtime\ error ]]; then
    printf '%s\n\nFAILED: the sanitizers reported the above.\n' "$reports" >&2
    exit 1
fi
exit "$status"
