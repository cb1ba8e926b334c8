#!/bin/bash
# Runs the named fuzzers side by side, and fails if any of them finds something.
set -euo pipefail

[[ $# -ge 3 ]] || { echo "usage: $0 BUILD SECONDS NAME..." >&2 && exit 2; }
build=$1 duration=$2
shift 2
seeds=$(dirname "$0")/seeds
declare -A pids

trap 'kill "${pids[@]}" 2>/dev/null; exit 130' INT TERM

mkdir -p "$build/findings" "$build/logs"
for name in "$@"; do
    # New inputs go to the first folder, and so stay out of the seeds.
    mkdir -p "$build/corpus/$name"
    "$build/tests/fuzz_$name" -max_total_time="$duration" -max_len=8192 -len_control=20 \
        -timeout=120 -print_final_stats=1 -artifact_prefix="$build/findings/$name-" \
        "$build/corpus/$name" "$seeds/$name" >"$build/logs/$name.log" 2>&1 &
    pids[$name]=$!
done
echo "Fuzzing for $duration s. The logs are in $build/logs."

status=0
printf '%-12s %12s %8s\n' target executions edges
for name in "$@"; do
    log=$build/logs/$name.log
    if wait "${pids[$name]}"; then
        printf '%-12s %12s %8s\n' "$name" \
            "$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" \
            "$(sed -n 's/.*DONE *cov: \([0-9]*\).*/\1/p' "$log")"
    else
        tail -n 60 "$log"
        echo "FAILED: $name; its input is in $build/findings."
        status=1
    fi
done
echo "Load averages: $(cut -d ' ' -f 1-3 /proc/loadavg), on $(nproc) cores."
exit "$status"
