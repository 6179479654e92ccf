# shellcheck shell=bash
# What the Kaldi scripts beside this file share. Each sources it, and defines $options and usage.

die() {
  echo "$0: $*" >&2
  exit 1
}

# parse_arguments COUNT ARGUMENT...
# Sets the variables named in $options from `--name value`, as Kaldi does, and leaves the COUNT others in $arguments.
parse_arguments() {
  local count=$1 name
  shift
  while [[ $1 == --* || $1 == -h ]]; do
    name=${1#--}
    name=${name//-/_}
    if [[ $name == help || $1 == -h ]]; then
      usage
      exit 0
    fi
    [[ $name == config || " $options " == *" $name "* ]] || die "there is no option $1; see --help"
    (($# > 1)) || die "$1 needs a value"
    if [[ $name == config ]]; then
      # shellcheck source=/dev/null
      . "$2" || die "cannot read $2"
    elif [[ ${!name} =~ ^(true|false)$ && ! $2 =~ ^(true|false)$ ]]; then
      die "$1 takes true or false, not $2"
    else
      printf -v "$name" %s "$2"
    fi
    shift 2
  done
  if (($# != count)); then
    usage >&2
    exit 1
  fi
  arguments=("$@")
  # shellcheck source=/dev/null
  if [[ -f path.sh ]]; then . ./path.sh; fi
  command -v lmadapt-rescore >/dev/null || die "lmadapt-rescore is not on PATH; add its folder in path.sh"
}

# first_file PATH...: prints the first that exists.
first_file() {
  local path
  for path; do
    if [[ -f $path ]]; then
      echo "$path"
      return
    fi
  done
  die "expected one of these files: $*"
}

# The options of both lattice scripts.
cmd=run.pl
skip_scoring=false
context=first-pass
num_threads=1
rescore_opts=
decode_options="cmd skip_scoring context num_threads rescore_opts"
decode_usage="  --cmd CMD                  how to run jobs (run.pl)
  --skip-scoring BOOL        do not run local/score.sh (false)
  --context KIND             first-pass, rescored or none (first-pass)
  --num-threads N            of each job (1)
  --rescore-opts 'OPTIONS'   more options for lmadapt-rescore"

# rescore_jobs SUBCOMMAND LM_WEIGHT OPTION...
# Runs it on each archive of $indir with $model, $lang and $data, and makes $outdir a decode directory.
rescore_jobs() {
  local subcommand=$1 lm_weight=$2 jobs job grouping=() threads=()
  shift 2
  [[ -f $model/model.json ]] || die "$model is not an exported model; lmadapt-export makes one"
  [[ -f $lang/words.txt ]] || die "$lang/words.txt is missing"
  jobs=$(tr -d '[:space:]' <"$indir/num_jobs")
  [[ $jobs =~ ^[1-9][0-9]*$ ]] || die "$indir/num_jobs should hold the number of jobs; give a decode directory"
  for ((job = 1; job <= jobs; job++)); do
    [[ -f $indir/lat.$job.gz ]] || die "$indir/lat.$job.gz is missing; finish the decoding"
    [[ ! $indir/lat.$job.gz -ef $outdir/lat.$job.gz ]] || die "$outdir holds the input lattices; choose another"
  done
  if [[ $context != none ]]; then
    if [[ -f $data/segments ]]; then
      grouping=(--segments "$data/segments")
    else
      grouping=(--utt2spk "$data/utt2spk")
    fi
    [[ -f ${grouping[1]} ]] || die "$data has neither segments nor utt2spk; give a data directory"
  fi
  if [[ $num_threads != 1 ]]; then threads=(--num-threads "$num_threads"); fi

  mkdir -p "$outdir/log" || exit 1
  # Scoring reads every lat.*.gz, so no job's results may be left from an earlier run.
  rm -f "$outdir"/lat.*.gz
  if [[ $subcommand == nbest ]]; then rm -rf "$outdir"/archives.[0-9]*; fi
  echo "$jobs" >"$outdir/num_jobs"

  # A recording may lie in several archives, so the jobs first pool their best paths.
  if [[ $context != none ]] && ((jobs > 1)); then
    mkdir -p "$outdir/first_pass" || exit 1
    $cmd JOB=1:"$jobs" "$outdir/log/first_pass.JOB.log" \
      lmadapt-rescore best-path "$indir/lat.JOB.gz" --words "$lang/words.txt" --lm-weight "$lm_weight" \
      ">" "$outdir/first_pass/JOB" || die "a job failed; see $outdir/log/first_pass.*.log"
    for ((job = 1; job <= jobs; job++)); do
      cat "$outdir/first_pass/$job" || exit 1
    done >"$outdir/first_pass/text"
    grouping+=(--context-text "$outdir/first_pass/text")
  fi

  # shellcheck disable=SC2086 # both variables hold several words
  if ! $cmd "${threads[@]}" JOB=1:"$jobs" "$outdir/log/rescorelm.JOB.log" \
    lmadapt-rescore "$subcommand" "$model" "$indir/lat.JOB.gz" --words "$lang/words.txt" --lm-weight "$lm_weight" \
    --word-penalty 0 --context "$context" "${grouping[@]}" --threads "$num_threads" \
    --write-lattices "ark:$outdir/lat.JOB.gz" "$@" $rescore_opts; then
    rm -f "$outdir"/lat.*.gz # Kaldi would score the other jobs' utterances as if they were all
    die "a job failed; see $outdir/log/rescorelm.*.log"
  fi
}

score_lattices() {
  if $skip_scoring; then return; fi
  [[ -x local/score.sh ]] || die "local/score.sh is missing or not executable; add it, or give --skip-scoring true"
  local/score.sh --cmd "$cmd" "$data" "$lang" "$outdir" || die "scoring failed"
}
