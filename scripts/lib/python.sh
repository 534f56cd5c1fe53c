# shellcheck shell=bash
# .venv, made by uv at the versions in constraints.txt.

# need_venv runtime|dev
need_venv() {
  local stamp
  stamp=$({ pwd; cat pyproject.toml constraints.txt; } | cksum)
  if venv_is_current "$1" "$stamp"; then return; fi
  if have apt-get && [[ ! -e /etc/ssl/certs/ca-certificates.crt ]]; then
    install_packages ca-certificates
  fi
  need_python
  need_uv
  alone "$TOOLS/venv.lock" fill_venv "$1" "$stamp"
}

venv_is_current() {
  .venv/bin/python -c '' 2>/dev/null && grep -qsxF -- "$2" .venv/stamp-dev ".venv/stamp-$1"
}

fill_venv() {
  local project=.
  [[ $1 == runtime ]] || project='.[dev]'
  say "installing Python packages into .venv"
  # A moved checkout's programs still point at the old place.
  if ! .venv/bin/python -c '' 2>/dev/null || ! grep -qsF "$PWD/.venv/" .venv/bin/imgforge; then
    run_uv venv --quiet --clear --python "$PYTHON" .venv
  fi
  run_uv pip install --quiet --compile-bytecode --python .venv/bin/python \
    --constraints constraints.txt --build-constraints constraints.txt --editable "$project"
  echo "$2" >".venv/stamp-$1"
}

need_python() {
  find_python && return
  provide_packages python3
  find_python || die "imgforge needs Python 3.10 or later" "install one, and put it on PATH"
}

find_python() {
  local candidate
  for candidate in python3 /usr/bin/python3 python3.{14..10} "$UNPACKED/usr/bin/python3"; do
    # Debian's python3-minimal lacks much of the standard library.
    PYTHON=$("$candidate" -c 'import sqlite3, ssl, sys
assert sys.version_info >= (3, 10)
print(sys.executable)' 2>/dev/null) && return
  done
  return 1
}

need_uv() {
  local pin pip
  pin=$(grep -o '^uv==[^ ]*' constraints.txt)
  UV=$TOOLS/uv-${pin#uv==}/bin/uv
  [[ ! -x $UV ]] || return 0
  if "$PYTHON" -m pip --version &>/dev/null; then
    pip=("$PYTHON" -m pip)
  elif have uv; then
    UV=uv
    return
  else
    # pip runs straight from its wheel, so the host needs neither python3-pip nor python3-venv.
    unpack_packages python3-pip-whl
    pip=("$UNPACKED"/usr/share/python-wheels/pip-*.whl)
    pip=("$PYTHON" "${pip[0]}/pip")
  fi
  say "fetching $pin"
  # A variable wins over pip's configuration files, whose index and certificates still apply.
  alone "$TOOLS/venv.lock" env PIP_CONSTRAINT=/dev/null PIP_FIND_LINKS="$TOOLS" PIP_USER=0 \
    PIP_REQUIRE_VIRTUALENV=0 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 \
    "${pip[@]}" install --quiet --no-deps --only-binary :all: --target "${UV%/bin/uv}" "$pin" >&2
}

run_uv() (
  unset UV_CONSTRAINT UV_BUILD_CONSTRAINT UV_OVERRIDE UV_FIND_LINKS UV_EXCLUDE_NEWER
  # uv does not read pip's settings, which is where most machines name their mirror.
  if [[ -z ${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-} ]]; then
    index=${PIP_INDEX_URL:-$("$PYTHON" -m pip config get global.index-url 2>/dev/null || true)}
    [[ -z $index ]] || export UV_DEFAULT_INDEX=$index
  fi
  UV_SYSTEM_CERTS=1 UV_LINK_MODE=copy exec "$UV" "$@"
)
