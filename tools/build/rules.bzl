"""The C++ rules that every Ingot target uses."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":joined_source.bzl", "joined_source")
load(":precompiled_header.bzl", "precompiled_header")

_COPTS = [
    # Here, and not in .bazelrc, so that it holds in a workspace that depends on this one.
    "-std=c++20",
    "-Wall",
    "-Wextra",
    "-Werror",
    # Designated initializers leave fields at their defaults on purpose.
    "-Wno-missing-field-initializers",
    # A multiply and an add are fused only where the source says so: codes and logits must not
    # depend on what the compiler chose to contract.
    "-ffp-contract=off",
    # See _json_impl in dependencies.bzl.
    "-DJSON_NO_AUTOMATIC_UDLS",
]

# For tests and their helpers, which are not worth optimizing.
QUICK = ["-O0", "-U_FORTIFY_SOURCE"]

# For code that only directs the work, and that no product links. It compiles a third sooner.
COLD = ["-O1"]

# For what a product links but runs only once, such as the readers of files. GCC would otherwise give
# each file its own variants of inline functions, which the linker cannot merge.
SMALL = ["-Oz", "-fno-ipa-sra", "-fno-ipa-cp", "-fno-partial-inlining"]

def by_processor(x86, arm):
    """An attribute's value, where it differs in a build for aarch64."""
    return select({Label("@platforms//cpu:aarch64"): arm, "//conditions:default": x86})

# The flags that have a precompiled header, by its name.
_PRECOMPILED = {"cold": COLD, "fast": ["-O3"], "quick": QUICK, "small": SMALL, "usual": []}

_STANDARD_HEADERS = (
    "algorithm array atomic bit charconv chrono cmath cstring filesystem format functional map memory " +
    "mutex numeric optional ranges set span string string_view thread unordered_map utility variant vector"
).split(" ")

# buildifier: disable=unnamed-macro
def precompiled_headers():
    """Defines the targets that the rules below depend on. //tools/build calls it."""
    public = ["//visibility:public"]
    for name, copts in _PRECOMPILED.items():
        precompiled_header(name = name, copts = _COPTS + copts, headers = _STANDARD_HEADERS, visibility = public)
    precompiled_header(
        name = "tests",
        testonly = True,
        copts = _COPTS + QUICK,
        headers = _STANDARD_HEADERS + ["gmock/gmock.h"],
        visibility = public,
        deps = ["@googletest"],
    )

def _precompiled(copts, srcs, is_test = False):
    """The flags and the dependencies that bring in the header for `copts`, if there is one."""
    names = [name for name, flags in _PRECOMPILED.items() if flags == copts]
    if not names or type(srcs) == "list" and not any([source.endswith(".cc") for source in srcs]):
        return [], []
    name = "tests" if is_test else names[0]
    return ["--include=%s.h" % name], [Label("//tools/build:" + name)]

def ingot_library(name, srcs = [], copts = [], implementation_deps = [], joined = True, is_test = False, **kwargs):
    """A cc_library whose sources are compiled as one, so their private names must differ.

    Kernels, which have flags of their own, are compiled apart, as is any library that is not `joined`.
    """
    flags, private_deps = _precompiled(copts, srcs, is_test)
    sources = [source for source in srcs if source.endswith(".cc")] if type(srcs) == "list" else []
    if joined and len(sources) > 1 and copts in ([], COLD, QUICK, SMALL):
        joined_source(name = name + "_joined", srcs = sources, testonly = kwargs.get("testonly"), visibility = ["//visibility:private"])
        srcs = [source for source in srcs if source not in sources] + [name + "_joined"]
        private_deps.append(name + "_joined")

        # GCC takes an included source for a header, where a private type in a class is a mistake.
        flags.append("-Wno-subobject-linkage")
    cc_library(name = name, srcs = srcs, copts = _COPTS + copts + flags, implementation_deps = implementation_deps + private_deps, **kwargs)

def ingot_binary(name, srcs = [], copts = [], deps = [], **kwargs):
    flags, header = _precompiled(copts, srcs)
    cc_binary(name = name, srcs = srcs, copts = _COPTS + copts + flags, deps = deps + header, **kwargs)

def ingot_test(name, srcs = None, copts = [], deps = [], size = "small", **kwargs):
    """A GoogleTest, by default from NAME.cc."""
    srcs = [name + ".cc"] if srcs == None else srcs
    flags, header = _precompiled(QUICK + copts, srcs, is_test = True)
    cc_test(
        name = name,
        srcs = srcs,
        copts = _COPTS + QUICK + copts + flags,
        deps = deps + ["@googletest"] + header,
        size = size,
        **kwargs
    )

def ingot_test_cases(name, deps, **kwargs):
    """Cases that several tests run, each over other dependencies."""
    ingot_library(name, copts = QUICK, joined = False, is_test = True, testonly = True, deps = deps + ["@googletest"], alwayslink = True, **kwargs)

def ingot_proto_library(name, src, imports = [], deps = [], **kwargs):
    """Compiles one .proto file to C++. `imports` are the .proto files that it imports."""
    stem = src.removesuffix(".proto")
    native.genrule(
        name = name + "_sources",
        srcs = [src] + imports,
        outs = [stem + ".pb.cc", stem + ".pb.h"],
        cmd = "$(location @protobuf//:bin/protoc) --proto_path={root} --cpp_out=$(GENDIR)/{root} $(location {src})".format(
            root = Label("//:BUILD").workspace_root or ".",
            src = src,
        ),
        tools = ["@protobuf//:bin/protoc"],
    )
    cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        copts = ["-std=c++20"] + COLD,
        deps = deps + ["@protobuf"],
        tags = ["generated"],
        **kwargs
    )
