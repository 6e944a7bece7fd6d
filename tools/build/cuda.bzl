"""Rules for CUDA kernels."""

load("@cuda//:toolkit.bzl", "HOST_COMPILER", "NCCL", "NVCC", "VERSION")
load("@rules_cc//cc:defs.bzl", "CcInfo")
load(":rules.bzl", "ingot_library")

HAS_CUDA = NVCC != None
HAS_NCCL = NCCL

# For the shim, and for the kernels when they are compiled against it. Its fibers switch stacks behind
# the sanitizer's back, which only its check for use after return would mind.
SHIM_COPTS = [
    "-O1",
    "-g1",
    "-fsanitize=address,alignment,bounds",
    "-fno-sanitize-recover=all",
    "--param=asan-use-after-return=0",
    "-fno-strict-aliasing",
    "-Wno-unknown-pragmas",
    # Instrumentation gives GCC's flow analysis false alarms.
    "-Wno-maybe-uninitialized",
]

_NVCC_FLAGS = [
    "-std=c++20",
    "--expt-relaxed-constexpr",
    # As on the host, a multiply and an add are fused only where the source says so.
    "--fmad=false",
    "--Werror=all-warnings",
    "--compiler-options=-fPIC",
    "--resource-usage",
    "-I" + (Label("//:BUILD").workspace_root or "."),
]

def _architecture_flags(ctx):
    """Machine code for each architecture, and PTX of the last for later chips."""
    names = ctx.var.get("cuda_architectures", "80,89,90").split(",")
    flags = ["-gencode=arch=compute_{0},code=sm_{0}".format(name) for name in names]
    return flags + ["-gencode=arch=compute_{0},code=compute_{0}".format(names[-1])]

def _nvcc_impl(ctx):
    headers = [dep[CcInfo].compilation_context.headers for dep in ctx.attr.deps]
    ctx.actions.run_shell(
        command = 'report=$1; shift; "$@" >"$report" 2>&1 || { cat "$report" >&2; exit 1; }',
        arguments = [ctx.outputs.report.path, NVCC, "-ccbin", HOST_COMPILER] + _NVCC_FLAGS +
                    _architecture_flags(ctx) + ["-c", ctx.file.src.path, "-o", ctx.outputs.object.path],
        inputs = depset([ctx.file.src], transitive = headers),
        outputs = [ctx.outputs.object, ctx.outputs.report],
        # The toolkit is no input, so its version stands in for it in the cache's key.
        env = {"NVCC_VERSION": VERSION, "PATH": "/usr/bin:/bin"},
        mnemonic = "Nvcc",
        progress_message = "Compiling " + ctx.file.src.short_path,
    )

_nvcc = rule(
    implementation = _nvcc_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "object": attr.output(),
        "report": attr.output(doc = "Each kernel's registers and spills."),
        "src": attr.label(allow_single_file = [".cu"]),
    },
)

def ingot_kernels(name, srcs, deps, shim):
    """Defines NAME_on_shim, and where there is nvcc, NAME and NAME_reports.

    Both libraries are always linked, so that code which calls the kernels can depend on neither.
    """
    ingot_library(
        name = name + "_on_shim",
        testonly = True,
        srcs = srcs,
        copts = ["-xc++"] + SHIM_COPTS,
        deps = deps + [shim],
        alwayslink = True,
    )
    if not HAS_CUDA:
        return
    for src in srcs:
        _nvcc(name = src + ".nvcc", src = src, deps = deps, object = src + ".pic.o", report = src + ".txt")
    ingot_library(name = name, srcs = [src + ".pic.o" for src in srcs], deps = ["@cuda"], alwayslink = True)
    native.filegroup(name = name + "_reports", srcs = [src + ".txt" for src in srcs])
