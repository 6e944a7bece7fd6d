# How `run` takes a step: within a limit, into the log and the JSON, and with a search for the cause.
# shellcheck shell=bash disable=SC2154,SC2034

# Those that make the GPU's work plainer; see runtime/cuda/switches.h.
cures=(no_early_launch no_graphs no_bulk_copies no_carve_out)
switches=${INGOT_CUDA_SWITCHES-} # A cure that is found stays on, so that later steps still count.
searches_left=3                  # For a cure. Each may wait out a hang several times.
slowness=1                       # Multiplies every limit.
records=()
failures=0

say() { printf '%s\n' "$*" | tee -a "$folder/log.txt"; }

any_matches() { # PATTERN NAME...
  local name
  # shellcheck disable=SC2053
  for name in "${@:2}"; do if [[ $name == $1 ]]; then return 0; fi; done
  return 1
}

is_chosen() {
  local pattern
  if $lists; then echo "$1" && return 1; fi
  for pattern in "${patterns[@]}"; do if any_matches "$pattern" "$1"; then return 0; fi; done
  return 1
}

json_string() {
  printf '"%s"' "$(printf '%s' "$1" | LC_ALL=C tr -c '\n -~' ' ' | sed -z 's/[\\"]/\\&/g; s/\n/\\n/g')"
}

record() { # NAME STATUS MORE_JSON_FIELDS
  records+=("{\"name\": \"$1\", \"status\": \"$2\"${3:+, $3}}")
  (IFS=, && echo "{\"failures\": $failures, \"seconds\": $SECONDS, \"steps\": [${records[*]}]}") \
    >"$folder/results.tmp"
  mv "$folder/results.tmp" "$folder/results.json"
}

skip() { # NAME REASON
  is_chosen "$1" || return 0
  say "$1: skipped, since $2"
  record "$1" skipped "\"cause\": $(json_string "$2")"
}

# attempt LIMIT SWITCHES COMMAND...: sets `status`, and leaves what was printed in $scratch/output.
attempt() {
  local limit=$((${step_limit:-$1 * slowness})) left=$((${deadline:-470 * slowness} - SECONDS))
  if ((left <= 0)); then status="not reached" && : >"$scratch/output" && return; fi
  echo "== INGOT_CUDA_SWITCHES=$2 ${*:3}" >>"$folder/log.txt"
  timeout -k 2 $((limit < left ? limit : left)) env INGOT_CUDA_SWITCHES="$2" "${@:3}" </dev/null 2>&1 |
    tee -a "$folder/log.txt" >"$scratch/output"
  case ${PIPESTATUS[0]} in 0) status=passed ;; 124 | 137) status="out of time" ;; *) status=failed ;; esac
}

# The first case of GoogleTest that began and did not pass, if there is one.
first_bad_case() {
  awk '/^\[ RUN +\]/ { if (open) exit; open = $4 } /^\[ +(OK|SKIPPED) +\]/ { open = "" }
       END { print open }' "$scratch/output"
}

cause_of_failure() { # BAD_CASE
  if [[ -n $1 ]]; then grep -aF -A 15 -m 1 -- "] $1" "$scratch/output"; else tail -n 15 "$scratch/output"; fi |
    cut -c -300
}

# find_cure LIMIT COMMAND...: sets `cure` to the switch with which the command passes, to all of them
# if it takes several, or to nothing.
find_cure() {
  local name all
  all=$(IFS=, && echo "${cures[*]}")
  attempt "$1" "$switches,bounded_waits,$all" "${@:2}"
  [[ $status == passed ]] || return 0
  cure=$all
  for name in "${cures[@]}"; do
    attempt "$1" "$switches,bounded_waits,$name" "${@:2}"
    if [[ $status == passed ]]; then cure=$name && return; fi
  done
}

# step KIND NAME LIMIT COMMAND...: the lines of JSON that the command prints are the step's results.
# KIND is `check` or `timing` for Ingot's programs, and `tool` for others, which get no cure. Only a
# check has its waits bounded.
step() {
  local kind=$1 name=$2 limit=$3 start=$SECONDS status outcome fields bad_case cause cure='' own=$switches
  is_chosen "$name" || return 0
  shift 3
  if [[ $kind == check ]]; then own=${own:+$own,}bounded_waits; fi
  attempt "$limit" "$own${extra_switch:+,$extra_switch}" "$@"
  outcome=$status
  fields="\"seconds\": $((SECONDS - start)), \"switches\": $(json_string "$switches")"
  fields+=", \"results\": [$(grep -as '^{".*}$' "$scratch/output" | paste -sd,)]"
  fields+=", \"skipped_cases\": $(grep -ac '^\[ *SKIPPED *\] [A-Z].* ms)$' "$scratch/output")"
  say "$name: $outcome, in $((SECONDS - start)) s"
  if [[ $kind != check ]]; then grep -as '^{".*}$' "$scratch/output"; fi
  if [[ $outcome == passed ]]; then record "$name" passed "$fields" && return; fi

  failures=$((failures + 1))
  bad_case=$(first_bad_case)
  cause=$(cause_of_failure "$bad_case")
  printf '%s\n' "$cause"
  fields+=", \"case\": $(json_string "$bad_case"), \"cause\": $(json_string "$cause")"
  record "$name" "$outcome" "$fields"
  if [[ $kind == tool || $outcome == "not reached" ]] || ((searches_left-- <= 0)); then return; fi
  find_cure "$limit" "$@" ${bad_case:+"--gtest_filter=$bad_case"}
  if [[ -z $cure ]]; then say "$name: no switch cures it" && return; fi
  say "$name: it passes with $cure, which stays on from here"
  switches=${switches:+$switches,}$cure
  unset 'records[-1]'
  record "$name" "$outcome" "$fields, \"cured_by\": \"$cure\""
}
