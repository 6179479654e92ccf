#!/usr/bin/env bash
# A recipe's scoring at one LM weight: --cmd CMD DATA LANG DECODE
set -eo pipefail
lattice-best-path --acoustic-scale=0.1 "ark:gunzip -c '$5'/lat.*.gz|" ark,t:- |
  awk 'NR == FNR { word[$2] = $1; next } { for (i = 2; i <= NF; i++) $i = word[$i]; $1 = $1; print }' \
    "$4/words.txt" - >"$5/best.txt"
compute-wer --text --mode=strict "ark:$3/text" "ark:$5/best.txt" >"$5/wer_10"
