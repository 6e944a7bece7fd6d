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

tools/ingot qat testdata/tiny_llama -o "$expected" >/dev/null
examples/qat testdata/tiny_llama "$TEST_TMPDIR/made"
cmp "$expected" "$TEST_TMPDIR/made"

if examples/generate none.ingot text 2>"$expected"; then exit 1; fi
grep -q 'none.ingot: No such file' "$expected"
