# shellcheck shell=bash
# Debian's and Ubuntu's packages: installed as root, or else unpacked into .tools.

UNPACKED=$TOOLS/root
APT=(-qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
  APT+=(-o "Dir::State::Lists=$TOOLS/apt/lists" -o "Dir::Cache=$TOOLS/apt" -o Debug::NoLocking=1)
fi

can_install() { ((EUID == 0)) && have apt-get; }
is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

update_lists() {
  [[ -z ${LISTS_ARE_FRESH:-} ]] || return 0
  ((EUID == 0)) || mkdir -p "$TOOLS/apt/lists/partial" "$TOOLS/apt/archives/partial"
  # One broken source of the host's need not matter: a package that is really missing fails later.
  timeout 600 apt-get "${APT[@]}" update >&2 || say "apt-get update failed; using the lists it has"
  LISTS_ARE_FRESH=1
}

is_offered() {
  have apt-get || return 1
  update_lists
  [[ $(LC_ALL=C apt-cache "${APT[@]:1}" policy "$1") == *"Candidate: "[0-9]* ]]
}

ask_for() {
  have apt-get || die "this machine lacks: $*" "install them with its package manager"
  die "this machine lacks: $*" "sudo apt-get update && sudo apt-get install -y $*"
}

install_packages() {
  can_install || ask_for "$@"
  say "installing $*"
  update_lists
  alone /run/lock/imgforge-apt.lock install_without_services "$@"
}

# Runs in a subshell, whose end puts the host's own policy back.
install_without_services() {
  policy=/usr/sbin/policy-rc.d
  if ! grep -qsx 'exit 101' "$policy" || grep -qs imgforge "$policy"; then
    if [[ -e $policy ]] && ! grep -qs imgforge "$policy"; then
      mv "$policy" "$policy.host"
    fi
    trap 'rm -f "$policy"; [[ ! -e $policy.host ]] || mv "$policy.host" "$policy"' EXIT
    printf '#!/bin/sh\n# Here while imgforge installs packages.\nexit 101\n' >"$policy"
    chmod 755 "$policy"
  fi
  local units=() output name
  if [[ " $* " == *" docker.io "* ]]; then
    is_installed docker.io || units+=(docker.service docker.socket)
    is_installed containerd || units+=(containerd.service)
  fi
  for name in munge slurmctld slurmd; do
    [[ " $* " != *" $name "* ]] || is_installed "$name" || units+=("$name.service")
  done
  output=$(DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 timeout 1800 \
    apt-get "${APT[@]}" install -y --no-install-recommends --no-remove "$@" 2>&1 </dev/null) ||
    die "$(tail -n 20 <<<"$output")" "get this to work, then run again: apt-get install $*"
  # A service that came in just now should not start at the next boot either.
  for name in "${units[@]}"; do
    systemctl disable "$name" &>/dev/null || true
  done
}

# Needs no privileges. Takes the packages, and whatever they depend on that is not installed.
unpack_packages() {
  have apt-get || ask_for "$@"
  say "unpacking $* into .tools"
  update_lists
  alone "$TOOLS/unpack.lock" download_and_unpack "$@"
  use_unpacked
}

download_and_unpack() {
  local plan names file
  plan=$(apt-get "${APT[@]}" --simulate install --no-install-recommends "$@") || ask_for "$@"
  mapfile -t names < <(awk '$1 == "Inst" && $3 ~ /^\(/ { print $2 }' <<<"$plan")
  downloads=$(mktemp -d)
  trap 'rm -rf "$downloads"' EXIT
  ((EUID != 0)) || chown _apt "$downloads"
  (cd "$downloads" && timeout 1800 apt-get "${APT[@]}" download "$@" "${names[@]}" >&2) ||
    ask_for "$@"
  for file in "$downloads"/*.deb; do
    dpkg -x "$file" "$UNPACKED"
  done
}

use_unpacked() {
  local folder
  [[ $PATH == *"$UNPACKED/usr/bin"* ]] ||
    PATH=$PATH:$UNPACKED/usr/bin:$UNPACKED/usr/libexec/docker/cli-plugins
  for folder in "$UNPACKED"{/usr,}/lib/*-linux-gnu; do
    [[ ! -d $folder ]] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
  done
  for folder in "$UNPACKED"/usr/{share,lib/*}/{perl/*.*.*,perl5}; do
    [[ ! -d $folder ]] || export PERL5LIB=${PERL5LIB:+$PERL5LIB:}$folder
  done
}

provide_packages() {
  if can_install; then install_packages "$@"; else unpack_packages "$@"; fi
}

# need_program PROGRAM PACKAGE
need_program() { have "$1" || provide_packages "$2"; }

# Only a bootstrapped base uses these, so a machine without apt goes on without them.
need_bootstrap() {
  have apt-get || return 0
  local missing=() keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  have mmdebstrap || missing+=(mmdebstrap)
  have gpg || missing+=(gpg)
  [[ -e $keyring || -e $UNPACKED$keyring ]] || missing+=(debian-archive-keyring)
  ((${#missing[@]} == 0)) || provide_packages "${missing[@]}"
  [[ ! -e $keyring ]] || return 0
  # mmdebstrap looks for a keyring only where it would be installed.
  mkdir -p "$TOOLS/bin"
  printf '#!/usr/bin/env bash\nexec %q --keyring=%q "$@"\n' \
    "$(PATH=${PATH//"$TOOLS/bin:"/} command -v mmdebstrap)" "$UNPACKED$keyring" \
    >"$TOOLS/bin/mmdebstrap"
  chmod +x "$TOOLS/bin/mmdebstrap"
  PATH=$TOOLS/bin:$PATH
}
