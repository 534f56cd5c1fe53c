# shellcheck shell=bash
# The user's container engine where one answers, and otherwise a private one.

# Not under $STATE: a socket's path may have only about a hundred characters.
ENGINE_RUN=/run/imgforge-$(cksum <<<"$STATE" | cut -d ' ' -f 1)

engine_answers() {
  .venv/bin/python -c 'from imgforge.engine.client import Engine; Engine.connect()' 2>/dev/null
}

need_engine() {
  if engine_answers; then return; fi
  local absent="no container engine answers${DOCKER_HOST:+ at $DOCKER_HOST}"
  can_install || die "$absent" "$(engine_advice)"
  # Without a bridge of its own, dockerd deletes docker0, even from under another engine.
  if grep -qs docker0: /proc/net/dev && kill -0 "$(cat /run/docker.pid 2>&1)" 2>/dev/null; then
    die "$absent, though the system's is running" "unset DOCKER_HOST; docker context use default"
  fi
  unset DOCKER_CONTEXT DOCKER_TLS_VERIFY DOCKER_CERT_PATH
  export DOCKER_HOST=unix://$ENGINE_RUN/docker.sock
  if ! have dockerd; then
    local packages=(docker.io xz-utils)
    [[ ! -d /sys/kernel/security/apparmor ]] || packages+=(apparmor)
    install_packages "${packages[@]}"
  fi
  have umount || install_packages mount # `make stop` undoes the engine's mounts
  alone "$STATE/engine.lock" start_engine "$absent"
  say "using the private engine: DOCKER_HOST=$DOCKER_HOST (\`make stop\` ends it)"
}

engine_advice() {
  local join
  join="sudo usermod -aG docker $(id -un) && newgrp docker"
  if ! have apt-get; then
    echo "install and start Docker 20.10 or later, or point DOCKER_HOST at one"
  elif have dockerd; then
    echo "sudo systemctl start docker && $join"
  else
    echo "sudo apt-get update && sudo apt-get install -y docker.io && $join"
  fi
}

start_engine() {
  if service_pid engine >/dev/null; then return; fi
  local folder=$STATE/engine
  say "$1; starting a private one, with its data in $folder"
  make_service_folder engine
  mkdir -p "$ENGINE_RUN"
  rm -f "$ENGINE_RUN/docker.pid"
  echo '{}' >"$folder/daemon.json"
  # The last two lines keep it from touching the host's network.
  start_service engine engine_answers dockerd --host "$DOCKER_HOST" --group root \
    --config-file "$folder/daemon.json" --data-root "$folder/data" \
    --exec-root "$ENGINE_RUN/exec" --pidfile "$ENGINE_RUN/docker.pid" \
    --containerd-namespace "${ENGINE_RUN##*/}" \
    --containerd-plugins-namespace "${ENGINE_RUN##*/}-plugins" \
    --bridge=none --iptables=false --ip6tables=false \
    --ip-forward=false --ip-masq=false
}

# Docker 20.10's client drives BuildKit itself; later ones need buildx.
can_drive_buildkit() {
  local client
  if have docker-buildx; then return; fi
  while read -r client; do
    [[ $("$client" --version) =~ version\ 20\. ]] && return
    "$client" buildx version &>/dev/null && return
  done < <(type -aP docker)
  return 1
}

need_buildkit() {
  if can_drive_buildkit; then return; fi
  local packages=(docker.io)
  if is_installed docker-ce-cli && is_offered docker-buildx-plugin; then
    packages=(docker-buildx-plugin)
  elif is_offered docker-buildx; then
    packages=(docker-buildx)
    if is_offered docker-cli; then packages+=(docker-cli); else packages+=(docker.io); fi
  fi
  # Installing Debian's packages would displace Docker's own.
  if is_installed docker-ce-cli; then
    unpack_packages "${packages[0]}"
  else
    provide_packages "${packages[@]}"
  fi
  can_drive_buildkit || die "no docker command on PATH can drive BuildKit" "install Docker's buildx"
}

compose_package() {
  local name
  for name in docker-compose-plugin docker-compose-v2; do
    if is_offered "$name"; then
      echo "$name"
      return
    fi
  done
  echo docker-compose
}
