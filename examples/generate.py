"""Streams a continuation. Usage: python3 generate.py LIBINGOT_SO MODEL PROMPT"""

import ctypes as c
import os
import sys

TextCallback = c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_void_p, c.c_size_t)


class GenerateOptions(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("max_tokens", c.c_size_t),
        ("seed", c.c_uint64),
        ("repetition_penalty", c.c_float),
        ("temperature", c.c_float),
        ("top_k", c.c_int32),
        ("top_p", c.c_float),
        ("min_p", c.c_float),
        ("lookup", c.c_int32),
        ("stop_strings", c.POINTER(c.c_char_p)),
        ("stop_string_count", c.c_size_t),
        ("on_text", TextCallback),
        ("user", c.c_void_p),
    )


def show(_user: int, text: int, size: int) -> int:
    print(c.string_at(text, size).decode(), end="", flush=True)
    return 0


def main(library: str, path: str, prompt: str) -> None:
    ingot = c.CDLL(library)
    ingot.ingot_last_error.restype = c.c_char_p
    # Each -1 takes the model's own setting.
    options = GenerateOptions(c.sizeof(GenerateOptions), 32, 0, -1, -1, -1, -1, -1)
    options.on_text = TextCallback(show)
    text = prompt.encode()
    model, session = c.c_void_p(), c.c_void_p()
    failed = (
        ingot.ingot_model_open(os.fsencode(path), None, c.byref(model))
        or ingot.ingot_session_open(model, None, c.byref(session))
        or ingot.ingot_session_generate(
            session, text, c.c_size_t(len(text)), c.byref(options), None
        )
    )
    ingot.ingot_session_close(session)
    ingot.ingot_model_close(model)
    if failed:
        sys.exit(ingot.ingot_last_error().decode(errors="replace"))
    print()


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
