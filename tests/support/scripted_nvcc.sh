#!/bin/sh
PATH=/usr/bin:/bin
home=$(dirname "$0")
[ "$1" = --version ] && exec cat "$home/version"
for word; do
  case $before in -o) output=$word ;; *-MF) rule=${word#-Xcompiler=} ;; esac
  case $word in *.cu) source=$word ;; esac
  before=$word
done
echo "$@" | cat - "$source" >"$output"
. "$home/then"
