# shellcheck shell=bash
# REGISTRY=local: Distribution, on loopback.

# Never installed: Debian's package would serve on every interface from the next boot.
need_distribution() { have docker-registry || unpack_packages docker-registry; }

need_registry() {
  need_distribution
  alone "$STATE/registry.lock" start_registry
  say "using the local registry at $(registry_address) (\`make stop\` ends it)"
}

registry_address() { echo "127.0.0.1:$(cat "$STATE/registry/port")"; }

registry_answers() { grep -q 'listening on' "$STATE/registry/log" 2>/dev/null; }

start_registry() {
  if service_pid registry >/dev/null; then return; fi
  local folder=$STATE/registry port
  make_service_folder registry
  # The same port as last time keeps the references that were printed then valid.
  port=$(free_port "$(cat "$folder/port" 2>/dev/null || echo 5000)")
  echo "$port" >"$folder/port"
  cat >"$folder/config.yaml" <<YAML
version: 0.1
storage:
  filesystem:
    rootdirectory: '${folder//\'/\'\'}/data'
http:
  addr: 127.0.0.1:$port
YAML
  rm -f "$folder/log"
  # Distribution takes every variable named REGISTRY_* for a setting.
  unset "${!REGISTRY_@}"
  start_service registry registry_answers docker-registry serve "$folder/config.yaml"
}

# Prints that port if it is free, and otherwise one that is.
free_port() {
  .venv/bin/python - "$1" <<'PYTHON'
import socket, sys
try:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
except OSError:
    listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1])
PYTHON
}
