#!/usr/bin/env bash
# Takes the place of Kaldi's rnnlm/lmrescore_pruned.sh.

. "$(dirname "$(readlink -f "$0")")/lmadapt_kaldi_common.sh" || exit 1

weight=0.5
acwt=0.1
max_ngram_order=4
lattice_prune_beam=8 # wider than the command's own, as scoring will try LM weights far from 1 / acwt
max_arcs=
normalize=false
options="weight acwt max_ngram_order lattice_prune_beam max_arcs normalize $decode_options"

usage() {
  cat <<END
Rescores the lattices of a decode directory with an exported model.

Usage: $0 [options] <old-lang-dir> <model-dir> <data-dir> <input-decode-dir> <output-decode-dir>
 e.g.: $0 data/lang exp/lm/exported data/test exp/tri3/decode exp/tri3/decode_lmadapt

  --weight W                 the model's share against the old LM (0.5)
  --acwt SCALE               acoustic scale for pruning (0.1)
  --max-ngram-order N        paths merge when their last N-1 words agree (4)
  --lattice-prune-beam BEAM  wider is slower and keeps more (8)
  --max-arcs N               most arcs in a rescored lattice (no limit)
  --normalize BOOL           exact probabilities, which is slower (false)
$decode_usage
END
}

parse_arguments 5 "$@"
echo "$0 $*"
lang=${arguments[0]} model=${arguments[1]} data=${arguments[2]} indir=${arguments[3]} outdir=${arguments[4]}

old_lm=$(first_file "$lang/G.fst" "$lang/G.carpa") || exit 1
lm_weight=$(LC_ALL=C awk -v scale="$acwt" 'BEGIN { if (scale + 0 <= 0) exit 1; print 1 / scale }') ||
  die "--acwt takes a positive number, not $acwt"
extra=()
if [[ $max_arcs ]]; then extra+=(--max-arcs "$max_arcs"); fi
if $normalize; then extra+=(--normalize exact); fi

rescore_jobs lattice "$lm_weight" --old-lm "$old_lm" --old-lm-backoff failure --nn-weight "$weight" \
  --beam "$lattice_prune_beam" --max-ngram-order "$max_ngram_order" --out "$outdir/rescored/JOB" "${extra[@]}"
score_lattices
