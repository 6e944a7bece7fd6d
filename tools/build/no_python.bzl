"""Empty Python rules. Bazel's own BUILD files load these names; Ingot builds no Python."""

def _no_target(**_kwargs):
    pass

py_binary = _no_target
py_library = _no_target
py_test = _no_target
