#!/bin/sh
# A host compiler whose programs stop at undefined behaviour, such as an overflow that -O2 would hide.
exec g++ -fsanitize=undefined -fno-sanitize-recover=all "$@" -O1
