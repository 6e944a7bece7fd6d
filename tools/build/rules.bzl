"""The C++ rules that every Ingot target uses."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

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
]

# For tests and their helpers, which are not worth optimizing.
QUICK = ["-O0", "-U_FORTIFY_SOURCE"]

_TEST_COPTS = _COPTS + QUICK

# For code that only directs the work, and that no product links. It compiles a third sooner.
COLD = ["-O1"]

# For what a product links but runs only once, such as the readers of files. GCC would otherwise give
# each file its own variants of inline functions, which the linker cannot merge.
SMALL = ["-Oz", "-fno-ipa-sra", "-fno-ipa-cp", "-fno-partial-inlining"]

def ingot_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = _COPTS + copts, **kwargs)

def ingot_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def ingot_test(name, srcs = None, copts = [], deps = [], size = "small", **kwargs):
    """A GoogleTest, by default from NAME.cc."""
    cc_test(
        name = name,
        srcs = [name + ".cc"] if srcs == None else srcs,
        copts = _TEST_COPTS + copts,
        deps = deps + ["@googletest"],
        size = size,
        **kwargs
    )

def ingot_test_cases(name, deps, **kwargs):
    """Cases that several tests run, each over other dependencies."""
    cc_library(name = name, testonly = True, copts = _TEST_COPTS, deps = deps + ["@googletest"], alwayslink = True, **kwargs)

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
        copts = ["-std=c++20"],
        deps = deps + ["@protobuf"],
        tags = ["generated"],
        **kwargs
    )
