#!/bin/sh
# Walks towards 100 in steps of $1. Long steps get there sooner and short ones end nearer, so no
# fixed length is best, and PBT has a schedule to find.
set -eu
length=$1

position=0
step=0
if [ -n "${TUNERY_CHECKPOINT_DIR:-}" ]; then
  read -r position step <"$TUNERY_CHECKPOINT_DIR/state"
fi

while [ "$step" -lt 40 ]; do
  step=$((step + 1))
  if [ "$position" -lt 100 ]; then
    position=$((position + length))
  else
    position=$((position - length))
  fi
  distance=$((position - 100))

  # Each checkpoint gets a new directory, which belongs to Tunery once a report has named it.
  checkpoint=$TUNERY_SCRATCH_DIR/$step
  mkdir -p "$checkpoint"
  echo "$position $step" >"$checkpoint/state"
  printf 'tunery: {"distance": %d, "step": %d, "checkpoint": "%s"}\n' \
    "${distance#-}" "$step" "$checkpoint"
done
