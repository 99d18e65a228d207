#!/bin/sh
# start.sh CACHE ID TARBALL MODULE ARGUMENT...: runs a Python module from the bundle CACHE/ID.
# If the site has no such bundle yet, it is unpacked from TARBALL (`-` is standard input).
exec 2>&1
umask 077
PATH=${PATH:+$PATH:}/usr/bin:/bin
export PATH
cache=$1 id=$2 tarball=$3
shift 3

# Whoever owns the cache chooses what this account runs.
if ! { mkdir -p "$cache" && [ -O "$cache" ] && [ -w "$cache" ]; }; then
    [ -f "./$tarball" ] || { echo "$cache is not a directory of this account's own"; exit 5; }
    cache=.
fi
if [ ! -d "$cache/$id" ]; then
    [ "$tarball" != none ] || { echo "the bundle $cache/$id is missing"; exit 75; }
    draft=$(mktemp -d "$cache/unpacking.XXXXXX") || exit 5
    # Of jobs that start together, the first to finish unpacking wins.
    cause=$({ tar -xzf "$tarball" -C "$draft" && mv -T "$draft/htcondor-vacuum" "$cache/$id"; } 2>&1)
    rm -rf "$draft"
    [ -d "$cache/$id" ] || { printf 'cannot unpack the bundle: %s\n' "$(echo "$cause" | grep -m 1 .)"; exit 5; }
fi
exec "$cache/$id/bin/python3" -Pm "$@"
