#!/bin/sh
# A research VM's user data. It needs no network: input comes on a disk, and output leaves by virtio ports.
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
export PATH HOME
wall_seconds=@WALL_SECONDS@
set -- @COMMAND@

# The device whose file in sysfs holds the given name.
device() {
    for _ in $(seq 100); do
        for file in /sys/class/virtio-ports/*/name /sys/block/*/serial; do
            node=/dev/$(basename "${file%/*}")
            [ "$(cat "$file" 2>/dev/null)" = "$1" ] && [ -e "$node" ] && echo "$node" && return
        done
        sleep 0.3
    done
}

finish() {
    echo "$1" >&3
    poweroff -f
    exit
}

modprobe virtio_console 2>/dev/null
exec 3>"$(device vacuum.status)"
echo started >&3

mkdir -p /job /run/job
scratch=$(device scratch)
if command -v mkfs.ext4 >/dev/null; then
    mkfs.ext4 -q -m 0 "$scratch" && mount "$scratch" /job && rmdir /job/lost+found || finish "fault no scratch disk"
fi
cd /job && tar -xf "$(device input)" || finish "fault the input does not fit in the guest"

# A port can be opened only once, and scripts write to /dev/stderr.
mkfifo /run/job/stdout /run/job/stderr
cat /run/job/stdout >"$(device vacuum.stdout)" &
copiers=$!
cat /run/job/stderr >"$(device vacuum.stderr)" &
copiers="$copiers $!"

setsid "$@" </dev/null >/run/job/stdout 2>/run/job/stderr 3>&- &
script=$!
(sleep "$wall_seconds"; : >/run/job/overdue; kill -TERM "-$script"; sleep 10; kill -KILL "-$script") &
wait "$script"
ending="exit $?"
[ ! -e /run/job/overdue ] || ending=overdue
kill -KILL "-$script" 2>/dev/null
(sleep 10; kill $copiers) &  # A daemon may still hold the pipes.
wait $copiers

# GNU tar gives 1 for a file that changed while it was read.
tar -cf - . >"$(device vacuum.files)" || [ $? = 1 ] || finish "fault the output cannot be read"
finish "$ending"
