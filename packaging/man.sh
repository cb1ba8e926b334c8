#!/bin/bash
# Prints the man page. What it says of each command is that command's own help, so it cannot go stale.
#
#   man.sh AMPOULE
set -euo pipefail

[ $# = 1 ] || { echo "usage: $0 AMPOULE" >&2; exit 2; }
ampoule=$1

escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e "s/\`\([^\`]*\)\`/\\\\fB\1\\\\fR/g" \
        -e 's/^\./\\\&./'
}

# An indented line is an option with its meaning, or else an example.
describe() {
    echo ".SS ampoule $1"
    "$ampoule" "$1" --help | escape | sed -E \
        -e 's/^$/.PP/' \
        -e 's/^Usage: (.*)/\\fB\1\\fR/' \
        -e 's/^  (\\-\\-[^ ]+)( [^ ]+)? +(.*)/.TP\n\\fB\1\\fR\\fI\2\\fR\n\3/' \
        -e 's/^  +(.*)/.RS\n\1\n.RE/'
}

cat <<END
.TH AMPOULE 1 "" "$("$ampoule" --version)" "User Commands"
.nh
.ad l
.SH NAME
ampoule \\- run code in a sandbox that is used once and then proven gone
.SH SYNOPSIS
.B ampoule
.I COMMAND
.RI [ OPTIONS ]
.br
.B ampoule
.RI [ COMMAND ]
.B \\-\\-help
.br
.B ampoule \\-\\-version
.SH DESCRIPTION
Ampoule gives each evaluation run a prewarmed sandbox, a
.IR cell ,
that has never served anyone.
Afterwards the cell is proven destroyed, or stays quarantined.
A local cell shares the host's kernel.
.SH COMMANDS
END

commands=$("$ampoule" --help | awk '/^  [a-z]/ {print $1}')
for command in $commands; do
    describe "$command"
done

cat <<'END'
.SH FILES
.TP
.I /etc/ampoule/
The configuration and keys of
.BR ampoule.service ,
written when it first starts.
.TP
.I /var/lib/ampoule/
Its state folder.
.SH SEE ALSO
.BR bwrap (1),
and the manual in
.I share/doc/ampoule
under the installation's prefix.
END
