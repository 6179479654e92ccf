#!/usr/bin/env bash
# Takes the place of Kaldi's rnnlm/lmrescore_nbest.sh.

. "$(dirname "$(readlink -f "$0")")/lmadapt_kaldi_common.sh" || exit 1

N=10
inv_acwt=10
use_phi=false
keep_ali=true
test=false
stage=1
options="N inv_acwt use_phi keep_ali test stage $decode_options"

usage() {
  cat <<END
Rescores the N best hypotheses of each lattice in a decode directory with an exported model.

Usage: $0 [options] <weight> <old-lang-dir> <model-dir> <data-dir> <input-decode-dir> <output-decode-dir>
 e.g.: $0 --N 100 0.8 data/lang exp/lm/exported data/test exp/tri3/decode exp/tri3/decode_lmadapt

  --N N                      hypotheses of each utterance (10)
  --inv-acwt LMWT            LM weight at which they are drawn (10)
  --use-phi BOOL             G.fst backs off only where an n-gram is absent, as after steps/lmrescore.sh (false)
  --keep-ali BOOL            keep alignments (true)
  --test BOOL                leave the costs as they are, and do not score (false)
  --stage N                  Kaldi's stages 1 to 8 are one step here; 9 only scores (1)
$decode_usage
END
}

parse_arguments 6 "$@"
echo "$0 $*"
weight=${arguments[0]} lang=${arguments[1]} model=${arguments[2]} data=${arguments[3]}
indir=${arguments[4]} outdir=${arguments[5]}

[[ $stage =~ ^-?[0-9]+$ ]] || die "--stage takes a whole number, not $stage"
old_lm=$(first_file "$lang/G.carpa" "$lang/G.fst") || exit 1
backoff=epsilon
if $use_phi || [[ $old_lm == *.carpa ]]; then backoff=failure; fi
extra=()
if ! $keep_ali; then extra+=(--drop-alignments); fi
if $test; then weight=0 skip_scoring=true; fi

if [ "$stage" -le 8 ]; then
  rescore_jobs nbest "$inv_acwt" --old-lm "$old_lm" --old-lm-backoff $backoff --nn-weight "$weight" \
    --n "$N" --write-archives --out "$outdir/archives.JOB" "${extra[@]}"
fi
score_lattices
