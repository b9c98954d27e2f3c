#!/bin/sh
# board.sh FOLDER ARM_ROOT: starts sshd, whose users land in an emulated aarch64 system.
# It needs root. Mounts, the emulation and all processes are private, and end when stdin closes.
set -eu
folder=$1 arm=$2

case ${3:-} in
"")
    exec 3<&0
    unshare --user --mount sh "$0" "$folder" "$arm" unmapped <&3 &
    while [ "$(readlink /proc/$!/ns/user)" = "$(readlink /proc/$$/ns/user)" ]; do sleep 0.02; done
    echo "0 0 65536" >/proc/$!/gid_map
    echo "0 0 65536" >/proc/$!/uid_map
    wait $!
    exit
    ;;
unmapped)
    until grep -q . /proc/self/uid_map; do sleep 0.02; done
    exec unshare --pid --fork --kill-child --mount-proc sh "$0" "$folder" "$arm" inside
    ;;
esac

mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register

# sshd wants every folder above its chroot to be root's alone.
mount -t tmpfs -o mode=755 none /run
root=/run/board
mkdir /run/sshd $root
for name in bin lib sbin usr; do
    mkdir $root/$name && mount --bind -o ro "$arm/$name" $root/$name
done
for name in etc home opt sys tmp usr/local; do
    mkdir -p $root/$name && mount --bind "$folder/root/$name" $root/$name
done
mount --bind -o ro "$arm/usr/local/cuda-13.0" $root/usr/local/cuda-13.0
mkdir $root/dev $root/proc
mount --rbind /dev $root/dev
mount -t devpts -o newinstance,ptmxmode=666,gid=5 none /dev/pts
mount --bind /dev/pts/ptmx /dev/ptmx
mount --bind /dev/pts $root/dev/pts
mount -t proc none $root/proc
mount --bind "$folder/meminfo" $root/proc/meminfo
mount --bind "$folder/root/etc/passwd" /etc/passwd
mount --bind "$folder/shadow" /etc/shadow

for config in "$folder"/*.sshd; do
    /usr/sbin/sshd -D -f "$config" -E "${config%.sshd}.log" </dev/null &
done
# As process 1, this shell must reap orphans, which it does while it waits.
exec 3<&0
read -r _ <&3 &
wait $! || :
