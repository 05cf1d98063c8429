# Serves requests about files until its input ends. The first line of input is the marker
# that ends each reply. A request is a verb, then one path per line, then an empty line.
read -r mark || exit 0
while read -r verb; do
  set --
  while IFS= read -r path && [ -n "$path" ]; do set -- "$@" "$path"; done
  case $verb in
    stat) LC_ALL=C TZ=UTC0 stat -c '%f|%h|%s|%y|%z|%n' -- "$@" 2>&1 ;;
    link) readlink -- "$1" ;;
    list) QUOTING_STYLE=literal ls -A1 -- "$1/" ;;
    read) head -c 4194304 -- "$1" ;;
    *) false ;;
  esac
  printf '\n%s %s\n' "$mark" "$?"
done
