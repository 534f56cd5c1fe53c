#!/usr/bin/env bash
# What the jobs of the images workflow share. Each argument names a step to run.
set -euo pipefail

venv=$RUNNER_TEMP/imgforge

die() {
  printf '%s\n  fix: %s\n' "$1" "$2" >&2
  exit 2
}

step_install() {
  # imgforge is on no package index, so a bare name would install a stranger's package.
  case ${IMGFORGE_SOURCE:-} in
    git+*://* | https://* | . | ./* | /*) ;;
    *) die "IMGFORGE_SOURCE does not say where imgforge is" \
      "set that variable to git+https://HOST/PATH@COMMIT, a wheel's URL, or a ./path" ;;
  esac
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet -- "$IMGFORGE_SOURCE"
  echo "$venv/bin" >>"$GITHUB_PATH"
}

step_login() {
  local repository=${IMGFORGE_REPOSITORY:-} user=${REGISTRY_USER:-} password=${REGISTRY_PASSWORD:-}
  [[ $repository ]] || repository=$("$venv/bin/python" -c 'import sys, yaml
print(yaml.safe_load(open(sys.argv[1], "rb")).get("repository") or "")' "$IMGFORGE_MATRIX")
  [[ $repository == */* && $repository != *[[:space:]]* ]] || die "there is nowhere to push to" \
    "set the variable IMGFORGE_REPOSITORY, or \`repository\` in $IMGFORGE_MATRIX, to HOST/PATH"
  echo "DESTINATION=$repository" >>"$GITHUB_ENV"
  if [[ -z $password && $repository == ghcr.io/* ]]; then
    user=$GITHUB_ACTOR password=$JOB_TOKEN
  fi
  if [[ $password ]]; then
    docker login --username "$user" --password-stdin -- "${repository%%/*}" <<<"$password"
  fi
}

# A hosted runner is thrown away after its job, and SDKs fill most of its disk.
step_room() {
  [[ ${RUNNER_ENVIRONMENT:-} == github-hosted ]] || return 0
  sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/share/swift /usr/local/.ghcup \
    /opt/ghc /opt/hostedtoolcache/CodeQL
  df -h /
}

# A bootstrapped base's packages are found through mmdebstrap.
step_bootstrap() {
  if command -v mmdebstrap >/dev/null; then return; fi
  sudo apt-get update -qq
  sudo apt-get install -qy --no-install-recommends mmdebstrap debian-archive-keyring
}

# A pull request is checked out as a merge, whose first parent is the branch that it goes into.
step_diff() {
  local tags tag folder
  folder=$(dirname -- "$IMGFORGE_MATRIX")/images
  tags=$(imgforge -f "$IMGFORGE_MATRIX" list --json |
    python3 -c 'import json, sys; print(*(row["tag"] for row in json.load(sys.stdin)))')
  for tag in $tags; do
    if [[ -f $folder/$tag/lock.json ]] && ! git diff --quiet HEAD^1 -- "$folder/$tag/lock.json"; then
      imgforge -f "$IMGFORGE_MATRIX" diff --markdown "HEAD^1:$tag" "$folder/$tag/lock.json"
      echo
    fi
  done >>"$GITHUB_STEP_SUMMARY"
}

for step; do "step_$step"; done
