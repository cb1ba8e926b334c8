#!/bin/bash
# Finds out which system packages are missing.
#
#   packages.sh check GROUP...     fail, and say which command installs them
#   packages.sh install GROUP...   install them with apt-get, through sudo unless run by root
#
# A group is a file in scripts/packages/. Each line has a Debian package, and then how to tell that
# it is not needed: "compiler", "header FILE", "command NAME" or "python MODULE". With none of
# these, dpkg is asked. So a machine that has everything needs neither apt nor root.
set -euo pipefail

lists=$(dirname "$0")/packages
read -ra compiler <<<"${CC:-cc} ${CPPFLAGS:-}"

die() {
    printf '%s\n' "$@" >&2
    exit 1
}

is_present() {
    local package=$1 kind=$2 name=$3
    case $kind in
    compiler) command -v "${compiler[0]}" ;;
    header) "${compiler[@]}" -E -x c - <<<"#include <$name>" ;;
    command) PATH=$PATH:/usr/sbin:/sbin command -v "$name" ;;
    python) python3 -c "import $name" ;;
    *) ! command -v dpkg-query || [[ $(dpkg-query -Wf '${db:Status-Status}' "$package") == installed ]] ;;
    esac >/dev/null 2>&1
}

find_missing() {
    local group package kind name
    missing=()
    for group in "$@"; do
        [[ -f $lists/$group.txt ]] || die "There is no list of packages named $group in $lists."
        while read -r package kind name; do
            [[ -z $package || $package == \#* ]] && continue
            is_present "$package" "$kind" "$name" </dev/null || missing+=("$package")
        done <"$lists/$group.txt"
    done
}

advise() {
    die "$1" "On Debian or Ubuntu, this installs what is missing:" "" \
        "    ${sudo[*]:+sudo }apt-get install ${missing[*]}" ""
}

install_missing() {
    command -v apt-get >/dev/null || advise "Some packages are missing, and there is no apt-get."
    ((EUID == 0)) || command -v sudo >/dev/null ||
        die "Some packages are missing, and there is no sudo. As root, run:" "" \
            "    apt-get install ${missing[*]}" ""

    echo "Installing missing packages with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    # One broken source of the machine's own need not stop us; the install says if it does.
    "${apt[@]}" update || echo "Could not update every package list; trying with those at hand."
    "${apt[@]}" install --yes --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

[[ $# -ge 2 && $1 =~ ^(check|install)$ ]] || die "usage: $0 check|install GROUP..."
action=$1
shift
sudo=()
((EUID == 0)) || sudo=(sudo)

find_missing "$@"
if [[ $action == install && ${#missing[@]} -gt 0 ]]; then
    install_missing
    find_missing "$@"
    ((${#missing[@]} == 0)) || die "Installed, but still not usable: ${missing[*]}"
fi
((${#missing[@]} == 0)) || advise "Ampoule needs some packages that this machine lacks."
