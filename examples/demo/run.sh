#!/bin/sh
# Grades five answers to one small question, each in a fresh cell, and shows each cell's life.
#
#   examples/demo/run.sh PATH/TO/ampoule
set -eu

ampoule=${1:?usage: run.sh PATH/TO/ampoule}
here=$(dirname "$0")
unset AMPOULE_URL # an embedded control plane needs no set-up

cat <<'END'

A small evaluation: "write median(numbers)". There are five answers. One is right, one is wrong,
one never ends, one wrecks its sandbox, and the last looks for what that one left behind.
Each gets a cell that has never been used, and that is then destroyed.

  $ ampoule batch tasks.jsonl --copy-in grade.py --jobs 1 --verbose

END
results=$("$ampoule" batch "$here/tasks.jsonl" --copy-in "$here/grade.py" --jobs 1 --verbose)

echo
printf '%s\n' "$results" | python3 "$here/score.py"

cat <<END

Now try one of your own:

  $ampoule run -- python3 -c 'print(6*7)'

END
