#!/bin/sh
# Runs the nvcc command line that it is given, and keeps ptxas's report in <object>.ptxas.log instead of printing it.
for argument; do
  [ "$previous" = -o ] && log=$argument.ptxas.log
  previous=$argument
done
"$@" 2>"$log"
status=$?
grep -v -e '^ptxas info' -e 'bytes stack frame' "$log" >&2
exit $status
