#!/usr/bin/env bash
# Each example writes what the command does.
set -euo pipefail
export PYTHONUTF8=1
model=testdata/tiny_chat.ingot
expected=$TEST_TMPDIR/expected

tools/ingot generate $model --prompt "The café" --max-tokens 32 >"$expected"
(($(wc -c <"$expected") > 20))
examples/generate $model "The café" | cmp - "$expected"
if type -P python3 >/dev/null; then
  python3 examples/generate.py runtime/libingot.so $model "The café" | cmp - "$expected"
else
  echo "Skipped generate.py: there is no python3."
fi

printf '\xEF\xBB\xBFHello\r\n\r\nAnd then?' |
  tools/ingot chat $model --system "You are a helpful assistant." --max-tokens 128 >"$expected"
(($(wc -c <"$expected") > 20))
printf 'Hello\nAnd then?\n' | examples/chat $model | cmp - "$expected"

(($(examples/batch $model Why? How? | grep -c '"is_certain"') == 2))

tools/ingot qat testdata/tiny_llama -o "$expected" >/dev/null
examples/qat testdata/tiny_llama "$TEST_TMPDIR/made"
cmp "$expected" "$TEST_TMPDIR/made"

notes=$TEST_TMPDIR/notes
reranker=testdata/encoders/bert_rerank
mkdir "$notes"
printf 'Tin melts\r\nearly.\r\n\r\nIron is hard.\r\n\r\nLead is soft.' >"$notes/a.txt"
tools/ingot rerank $reranker --query Why? --top 2 --text "Tin melts early." --text "Iron is hard." --text "Lead is soft." |
  cut -f 3 >"$expected"
examples/search testdata/encoders/bert_embed $reranker $model "$notes" Why? >"$TEST_TMPDIR/found"
sed -n '1s/.*a.txt: //p; 3s/.*a.txt: //p' "$TEST_TMPDIR/found" | cmp - "$expected"
(($(tail -n +5 "$TEST_TMPDIR/found" | wc -c) > 20))

# This example links the lean library.
if examples/chat $reranker </dev/null 2>"$expected"; then exit 1; fi
grep -q 'libingot_lean has no encoders' "$expected"

if examples/generate none.ingot text 2>"$expected"; then exit 1; fi
grep -q 'none.ingot: No such file' "$expected"
