# Usage: host ROOT DIR. Runs as PID 1 of new namespaces, and becomes systemd on
# an overlay of ROOT.
set -eu
[ $$ = 1 ]
mount --bind "$1" "$2/lower"
cd "$2"
mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work merged
cd merged
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t tmpfs tmpfs run
mount -t tmpfs tmpfs dev
touch dev/console
for device in null zero random urandom; do
  touch dev/$device
  mount --bind /dev/$device dev/$device
done
mount -t cgroup2 cgroup2 sys/fs/cgroup
mkdir old
pivot_root . old
umount -l /old
exec env -i container=lab /lib/systemd/systemd --unit=lab.target
