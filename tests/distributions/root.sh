#!/bin/bash
# Unpacks a distribution's packages of the build into FOLDER, unless the same ones are there. Their
# scripts are not run, which saves most of the time. Set UBUNTU_MIRROR to choose Ubuntu's mirror.
set -euo pipefail

[[ $# -eq 2 ]] || { echo "usage: $0 ubuntu|debian13 FOLDER" >&2 && exit 2; }
distribution=$1 folder=$2
scripts=$(dirname "$0")/../../scripts
packages=$(awk '/^[a-z]/ {printf "%s,", $1}' "$scripts/packages/build.txt")
packages+=bash,bubblewrap,coreutils,dash,findutils,grep,nftables

unpack_debian13() {
    "$scripts/debian-root.sh" trixie "$folder" --variant=extract --include="$packages"
}

unpack_ubuntu() {
    keys=$(mktemp -d)
    trap 'rm -rf "$keys"' EXIT
    chmod 755 "$keys" # apt reads them as a user of its own

    # Debian 13 has Ubuntu's keys, and Debian 12 has not.
    "$scripts/debian-root.sh" trixie "$keys" --variant=extract --include=ubuntu-archive-keyring
    mmdebstrap --quiet --variant=extract --components=main,universe --include="$packages" \
        --keyring="$keys/usr/share/keyrings/ubuntu-archive-keyring.gpg" \
        jammy "$folder" ${UBUNTU_MIRROR:+"$UBUNTU_MIRROR"}
}

# A cell sees only /usr, and an installed system has these folders there.
merge_into_usr() {
    for merged in bin lib lib64 sbin; do
        [[ -L $folder/$merged ]] && continue
        if [[ -d $folder/$merged ]]; then
            cp -a --link --remove-destination "$folder/$merged" "$folder/usr/"
            rm -r "${folder:?}/$merged"
        fi
        ln -s "usr/$merged" "$folder/$merged"
    done
}

[[ -f $folder/packages && $(<"$folder/packages") == "$packages" ]] && exit 0
((EUID == 0)) || { echo "Unpacking a distribution needs root." >&2 && exit 1; }

echo "Unpacking $distribution into $folder"
rm -rf "$folder"
mkdir -p "$folder"
"unpack_$distribution"
merge_into_usr
echo "$packages" >"$folder/packages"
