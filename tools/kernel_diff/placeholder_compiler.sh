#!/bin/sh
# Stands in for nvcc and Clang where only the sources matter.
for word; do
  [ "$before" = -o ] && echo placeholder >"$word"
  before=$word
done
exit 0
