#!/usr/bin/env bash
# Stands in for Kaldi's run.pl, which its conda package lacks: [--option VALUE]... JOB=1:N LOG COMMAND...
while [[ $1 == --* ]]; do shift 2; done
jobs=${1##*:} log=$2 command= status=0
shift 2
for word; do
  if [[ $word == *" "* ]]; then command+=" \"$word\""; else command+=" $word"; fi
done
for ((job = 1; job <= jobs; job++)); do
  bash -c "${command//JOB/$job}" >"${log//JOB/$job}" 2>&1 || status=1
done
exit $status
