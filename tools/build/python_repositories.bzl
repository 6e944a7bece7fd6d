"""@xgrammar and @nanobind, which python.sh installs and Bazel compiles."""

def _installed(ctx, *arguments):
    ctx.report_progress("Installing it, which happens once")
    result = ctx.execute([ctx.path(Label("//tools/build:python.sh"))] + list(arguments), timeout = 3600)
    if result.return_code != 0:
        fail("%s could not be installed: %s" % (ctx.name, result.stderr))
    return ctx.path(result.stdout.strip())

# What runs for each token is optimized, and the rest is compiled to be small and soon done. Its log
# goes to two functions that its user defines.
_XGRAMMAR_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")
load("JOINED_SOURCE", "joined_source")

FOR_EACH_TOKEN = ["cpp/earley_parser.cc", "cpp/grammar_compiler.cc", "cpp/grammar_matcher.cc"]

# It has a private name that another source has too.
APART = ["cpp/converter_ext/minimax_m3.cc"]

joined_source(name = "hot", srcs = FOR_EACH_TOKEN)

joined_source(name = "cold", srcs = glob(["cpp/**/*.cc"], exclude = FOR_EACH_TOKEN + APART + ["cpp/tvm_ffi/*"]))

COPTS = ["-std=c++17", "-w", "-ffunction-sections", "-fdata-sections"]

cc_library(
    name = "headers",
    hdrs = glob(["cpp/**/*.h", "include/**", "picojson/*.h", "dlpack/**"]),
    defines = ["XGRAMMAR_LOG_CUSTOMIZE=1", "XGRAMMAR_ENABLE_CPPTRACE=0", "XGRAMMAR_ENABLE_INTERNAL_CHECK=0"],
    includes = ["cpp", "include", "picojson", "dlpack"],
)

cc_library(
    name = "for_each_token",
    srcs = [":hot"],
    copts = COPTS,
    implementation_deps = [":hot"],
    deps = [":headers"],
    alwayslink = True,
)

cc_library(
    name = "xgrammar",
    srcs = APART + [":cold"],
    copts = COPTS + ["-Os"],
    implementation_deps = [":cold"],
    deps = [":for_each_token"],
    visibility = ["//visibility:public"],
    alwayslink = True,
)
"""

def _xgrammar_impl(ctx):
    source = _installed(ctx, "xgrammar")
    for name in ["cpp", "include", "3rdparty/picojson"]:
        ctx.symlink(source.get_child(name), name.rpartition("/")[2])
    ctx.symlink(source.get_child("3rdparty/dlpack/include"), "dlpack")
    ctx.file("BUILD", _XGRAMMAR_BUILD.replace("JOINED_SOURCE", str(Label(":joined_source.bzl"))))

xgrammar_repository = repository_rule(implementation = _xgrammar_impl)

_NANOBIND_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "nanobind",
    srcs = ["src/nb_combined.cpp"],
    hdrs = glob(["include/**", "python/**", "robin_map/**"]),
    textual_hdrs = glob(["src/*"]),
    copts = ["-std=c++17", "-Os", "-fno-strict-aliasing", "-fvisibility=hidden"],
    includes = ["include", "python", "robin_map"],
    visibility = ["//visibility:public"],
)
"""

def _nanobind_impl(ctx):
    prefix = _installed(ctx, "prefix", ctx.os.environ.get("INGOT_PYTHON_VERSION", ""))
    headers = [entry for entry in prefix.get_child("include").readdir() if entry.basename.startswith("python3.")][0]
    package = prefix.get_child("lib/%s/site-packages/nanobind" % headers.basename)
    ctx.symlink(headers, "python")
    ctx.symlink(package.get_child("ext/robin_map/include"), "robin_map")
    for name in ["include", "src"]:
        ctx.symlink(package.get_child(name), name)
    ctx.file("BUILD", _NANOBIND_BUILD)

nanobind_repository = repository_rule(implementation = _nanobind_impl, environ = ["INGOT_PYTHON_VERSION"])
