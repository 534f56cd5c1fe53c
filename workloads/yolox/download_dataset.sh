#!/usr/bin/env bash
# Downloads COCO 2017 into $DATA_DIR/coco, and keeps the parts that are there already.
# COCO_URL names a mirror with the same layout.
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$(dirname "$0")/../common/launch.sh"

(($# == 0)) || usage "" "it takes no arguments; set DATA_DIR or COCO_URL"

folder=$DATA_DIR/coco
for part in annotations/annotations_trainval2017 zips/val2017 zips/train2017; do
  archive=$folder/${part#*/}.zip
  mark=$folder/.${part#*/}.unpacked
  if [[ -e $mark ]]; then
    echo "keeping ${part#*/}" >&2
    continue
  fi
  run python3 -m demo.fetch "${COCO_URL:-http://images.cocodataset.org}/$part.zip" "$archive"
  run python3 -m zipfile --extract "$archive" "$folder" 2> >(tail -n 1 >&2) || {
    printf 'could not unpack %s\n  fix: make room, or delete it if it is damaged\n' "$archive" >&2
    exit 1
  }
  run touch "$mark"
  run rm "$archive"
done
