#!/bin/busybox sh
# The small guest: it runs its user data as a script and powers off, as a vacuum VM does.
/bin/busybox --install /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
ln -s /proc/self/fd/2 /dev/stderr
for module in /modules/*; do insmod "$module"; done
acpid -l /dev/null
ip link set lo up
ip link set eth0 up
udhcpc -q -n -t 5 -T 1 -s /etc/lease &&
    wget -q -O /user_data http://169.254.169.254/latest/user-data &&
    chmod +x /user_data && /user_data
poweroff -f
