# enter.sh DIRECTORY PROJECT CMD...: turns new namespaces into a machine, and runs CMD there in DIRECTORY.
# Writes land in memory, except in DIRECTORY and the cache, which keep their paths from the host.
directory=$1 project=$2 cache=$VACUUM_TESTBED_CACHE
shift 2

mkdir -p "$cache/scratch"
mount -t tmpfs -o mode=755 scratch "$cache/scratch"
cd "$cache/scratch"
mkdir upper work root
mount -t overlay -o "lowerdir=../rootfs,upperdir=upper,workdir=work" root root
cd root

mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 run run
mount -t tmpfs tmp tmp
mount -t tmpfs -o mode=755 dev dev
mkdir -m 1777 dev/shm dev/pts run/lock
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
mkdir dev/net
while read -r name major minor; do
    mknod -m 666 "dev/$name" c "$major" "$minor"
done <<'END'
null 1 3
zero 1 5
full 1 7
random 1 8
urandom 1 9
tty 5 0
net/tun 10 200
fuse 10 229
END
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

for shared in "$cache" "$directory"; do
    mkdir -p ".$shared"
    mount --bind "$shared" ".$shared"
done

# Unlike chroot, pivot_root leaves user namespaces usable, and Apptainer needs them.
mkdir .host
pivot_root . .host
cd /
hash -r
umount -l /.host
rmdir /.host

# eth0 is the pool's address. lab0 is "the outside world", where experiments' servers listen. That is only a
# route, because guests cannot reach any address that an interface of their node has.
ip -batch - <<'END'
link set lo up
link add eth0 type veth peer name lab0
address add 192.0.2.1/24 dev eth0
link set eth0 up
link set lab0 up
route add local 198.51.100.0/24 dev lab0
route add default via 192.0.2.254
END
hostname testbed.example.org
printf '127.0.0.1 localhost\n192.0.2.1 testbed.example.org testbed\n' >/etc/hosts
echo 'nameserver 127.0.0.1' >/etc/resolv.conf

useradd --system --create-home --shell /usr/sbin/nologin vacuum
useradd --create-home user
uv pip install --quiet --python /opt/vacuum --offline --no-cache --no-deps --no-build-isolation "$project" </dev/null
python -m compileall -q /opt/vacuum/lib/*/site-packages/vacuum /opt/vacuum/lib/*/site-packages/hooks \
    /opt/vacuum/lib/*/site-packages/jobrouter /opt/vacuum/lib/*/site-packages/transfer_plugins

cd "$directory"
exec tini -- "$@"
