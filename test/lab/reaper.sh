# Usage: reaper SCRATCH CGROUP. Standard input ends when the lab's owner does.
case "$1:$2" in
  /*/run-?*:/*/nodeagent-lab-run-?*) ;;
  *) exit 2 ;;
esac
read -r _
for _ in $(seq 100); do
  if [ -d "$2" ]; then
    echo 1 >"$2/cgroup.kill"
    find "$2" -depth -type d -exec rmdir {} +
  fi
  rm -rf --one-file-system "$1"
  [ -e "$1" ] || [ -e "$2" ] || exit 0
  sleep 0.1
done
exit 1
