"""Tests the installed package. .ci/wheel runs it, in a folder that holds the test data."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ingot
import numpy as np
import pyarrow as pa
import pyarrow.parquet

CHAT = "tiny_chat.ingot"
TINY = {"context": 16, "eval_tokens": 0, "loss": "ce", "quiet": True}
RECORDS = [{"prompt": f"Bar {i} is", "completion": " hot"} for i in range(40)]


def command(*arguments):
    line = [Path(sys.executable).with_name("ingot"), *arguments, "--json"]
    return json.loads(subprocess.check_output(line))


class Jobs(unittest.TestCase):
    def test_each_kind_of_data_gives_the_commands_file(self):
        Path("data.jsonl").write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
        pyarrow.parquet.write_table(pa.Table.from_pylist(RECORDS), "data.parquet")
        flags = ["--data=data.jsonl", "--steps=3", "--context=16", "--eval-tokens=0", "--loss=ce"]
        command("qat", "tiny_llama", "-o", "command.ingot", *flags)
        kinds = [Path("data.jsonl"), "data.parquet", iter(RECORDS), pa.Table.from_pylist(RECORDS)]
        for data in kinds:
            self.assertEqual(
                ingot.qat("tiny_llama", "-o.ingot", data=data, steps=3, **TINY)["steps"], 3
            )
            self.assertEqual(Path("-o.ingot").read_bytes(), Path("command.ingot").read_bytes())

    def test_an_adapter_learns_and_leaves_its_base(self):
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            ingot.quantize("tiny_llama", "base.ingot", method="rtn")
        self.assertIn("Wrote base.ingot", shown.getvalue())
        Path("hot.txt").write_text("".join(f"Bar {i} is hot. " for i in range(200)))
        settings = {"train": "adapter", "start": "base.ingot", "steps": 30, **TINY}
        ingot.qat("tiny_llama", "hot.ingot", data="hot.txt", **settings)
        model = ingot.Model("base.ingot", adapters={"hot": "hot.ingot"})
        before = model.score("Bar 3 is", [" hot"])
        self.assertEqual(before, ingot.Model("base.ingot").score("Bar 3 is", [" hot"]))
        self.assertGreater(model.score("Bar 3 is", [" hot"], adapter="hot")[0], before[0] + 1)

    def test_ctrl_c_stops_after_a_checkpoint(self):
        # A shell's background job inherits an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # This thread runs only if the job has let go of the GIL.
        threading.Timer(2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with self.assertRaises(KeyboardInterrupt):
            ingot.qat(
                "tiny_llama", "never.ingot", data=RECORDS, steps=10**7, checkpoint="run", **TINY
            )
        self.assertFalse(Path("never.ingot").exists())
        self.assertEqual(ingot.Model("run").metadata["scheme"], "w4a8")

    def test_failures_name_their_cause(self):
        with self.assertRaisesRegex(ingot.Error, "--stepz"):
            ingot.qat("tiny_llama", "x.ingot", stepz=3)
        with self.assertRaisesRegex(ingot.Error, "data, record 2"):
            ingot.qat("tiny_llama", "x.ingot", data=[{"text": "a"}, {"text": b"b"}])
        with self.assertRaises(ingot.Error) as caught:
            ingot.Model("none.ingot")
        self.assertEqual(caught.exception.code, "not_found")


class Models(unittest.TestCase):
    def test_streams_batches_and_threads_give_the_commands_text(self):
        model = ingot.Model(CHAT)
        prompts = ["The fire", "A café", "Tin"]
        texts = [
            command("generate", CHAT, "--prompt", each, "--max-tokens=12")["text"]
            for each in prompts
        ]
        self.assertEqual(["".join(model.stream(each, max_tokens=12)) for each in prompts], texts)
        self.assertEqual([each.text for each in model.generate_all(prompts, max_tokens=12)], texts)
        with ThreadPoolExecutor() as pool:
            answers = pool.map(lambda each: model.generate(each, max_tokens=12).text, prompts)
        self.assertEqual(list(answers), texts)
        tokens = np.array(model.tokenize(prompts[0]))
        answer = model.generate(tokens, max_tokens=12, logprobs=1)
        self.assertEqual(answer.text, texts[0])
        total = sum(each.logprob for each in answer.logprobs)
        self.assertEqual(model.score(prompts[0], [answer.tokens]), [total])

    def test_formats_and_tools(self):
        model = ingot.Model(CHAT)
        schema = {"properties": {"hot": {"type": "boolean"}}, "required": ["hot"]}
        self.assertIsInstance(model.chat("Is it?", schema=schema).json()["hot"], bool)
        with self.assertRaisesRegex(ingot.Error, "cut short"):
            model.chat("Is it?", schema=schema, max_tokens=2).json()
        tools = [{"type": "function", "function": {"name": "melt", "parameters": schema}}]
        turns = [{"role": "user", "content": "Melt it."}]
        answer = model.chat(turns, tools=tools, tool_choice="melt")
        self.assertEqual(
            [(call.name, list(call.arguments)) for call in answer.tool_calls], [("melt", ["hot"])]
        )
        turns += [answer.message(), {"role": "tool", "content": "Done."}]
        self.assertIn(model.chat(turns, choices=["Good.", "Bad."]).text, ["Good.", "Bad."])

    def test_a_daemon_thread_may_be_in_a_call_at_the_exit(self):
        program = f"""
import ingot, threading, time
model = ingot.Model({CHAT!r})
def ask():
    while True:
        model.generate("a")
threading.Thread(target=ask, daemon=True).start()
time.sleep(0.2)
"""
        for _ in range(3):
            self.assertEqual(subprocess.call([sys.executable, "-c", program]), 0)

    def test_bad_calls(self):
        model = ingot.Model(CHAT)
        with self.assertRaisesRegex(TypeError, "max_token"):
            model.generate("a", max_token=3)
        with self.assertRaises(TypeError):
            model.chat_all("One question")
        with self.assertRaises(ingot.Error):
            model.generate(["a", "b"])
        with model.stream("a") as stream:
            pass
        with self.assertRaisesRegex(ingot.Error, "ended before"):
            stream.answer()


class Encoders(unittest.TestCase):
    def test_arrays_hold_the_commands_values(self):
        texts = ["Iron rusts.", "Café"]
        flags = [f"--text={text}" for text in texts]
        embedder = ingot.Encoder("encoders/bert_embed")
        expected = np.float32(command("embed", "encoders/bert_embed", *flags)["embeddings"])
        np.testing.assert_array_equal(embedder.embed(texts), expected, strict=True)
        np.testing.assert_array_equal(embedder.embed(texts[1]), expected[1], strict=True)
        self.assertEqual(embedder.embed([]).shape, (0, expected.shape[1]))
        with self.assertWarns(ingot.CutWarning):
            embedder.embed("iron " * 1000)
        classifier = ingot.Encoder("encoders/distilbert_classify")
        self.assertEqual(classifier.classify(texts).shape, (2, len(classifier.labels)))
        self.assertEqual(ingot.Encoder("encoders/bert_rerank").rerank("Why?", texts).shape, (2,))

    def test_spans_index_the_string(self):
        text = "Él vio a Zoë en Köln."
        [spans] = ingot.Encoder("encoders/roberta_tag").tag([text])
        self.assertTrue(spans)
        self.assertEqual(
            [text[span.begin : span.end] for span in spans], [span.text for span in spans]
        )


if __name__ == "__main__":
    unittest.main()
