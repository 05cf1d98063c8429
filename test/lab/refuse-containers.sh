# Stands in the place of the OCI runtime, and creates only sandboxes.
for word; do
  case $previous in
    --log) log=$word ;;
    --bundle) bundle=$word ;;
  esac
  previous=$word
done
if [ -n "$bundle" ] && grep -Eq '"io.kubernetes.cri(.container-type|-o.ContainerType)": ?"container"' "$bundle/config.json"; then
  # containerd reads the error from the runtime's log, and conmon from its output.
  printf '{"level":"error","msg":"%s"}\n' "$refusal" >>"${log:-/dev/null}"
  echo "$refusal" >&2
  exit 1
fi
exec "$0.real" "$@"
