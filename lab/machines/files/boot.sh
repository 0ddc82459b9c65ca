#!/bin/sh
set -eu
. /etc/lab/machine

# /proc/sys is read-only here. Plain files take the place of the settings that the roles raise.
echo 8192 >/run/max_user_watches
echo 128 >/run/max_user_instances
for name in max_user_watches max_user_instances; do
    mount --bind /run/$name /proc/sys/fs/inotify/$name
done

# Other loopback addresses are the lab's and the other machines', and lie beyond the relay.
iptables --wait -t nat -A OUTPUT -d "127.0.0.0/24,$ADDRESS" -j RETURN
iptables --wait -t nat -A OUTPUT -p tcp -d 127.0.0.0/8 -j REDIRECT --to-ports "$RELAY_PORT"

# Last, since the lab takes the machine for booted once this file exists.
if [ ! -e /etc/sudoers.d/admin ]; then
    id admin || useradd --create-home --password '*' admin
    install -D --mode 644 /etc/lab/authorized_keys /home/admin/.ssh/authorized_keys
    echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
fi
