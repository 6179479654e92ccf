#!/usr/bin/env bash
# Takes the place of Kaldi's rnnlm/compute_sentence_scores.sh.

. "$(dirname "$(readlink -f "$0")")/lmadapt_kaldi_common.sh" || exit 1

ensure_normalized_probs=false
options="ensure_normalized_probs num_threads"

usage() {
  cat <<END
Writes a line of "key cost" for each line of "key words...". Each line is scored on its own.

Usage: $0 [options] <model-dir> <temp-dir> <input-text> <output-scores>
 e.g.: $0 exp/lm/exported archives.1/temp archives.1/words_text archives.1/lmwt.rnn

  --ensure-normalized-probs BOOL   exact probabilities, which is slower (false)
  --num-threads N                  (1)
END
}

parse_arguments 4 "$@"
model=${arguments[0]} temp=${arguments[1]} text=${arguments[2]} scores=${arguments[3]}

extra=()
if $ensure_normalized_probs; then extra+=(--normalize exact); fi
[[ ! $text -ef $scores ]] || die "the output file is the input file; choose another"
mkdir -p "$temp" &&
  lmadapt-rescore score "$model" "$text" --threads "$num_threads" "${extra[@]}" >"$temp/scores" || exit 1
[[ $temp/scores -ef $scores ]] || cat "$temp/scores" >"$scores"
