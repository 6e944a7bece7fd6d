"""The libraries that products link: the C API, with all its C++ hidden inside."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_binary", "cc_library")
load("//tools/build:rules.bzl", "by_processor")

# One object of all the code that the API reaches. Only ingot_* stays global, so a host's own copies of
# templates meet no clash. The member of libstdc++ holds what a host with GCC 12's would lack. Its
# constructors run first, so that a host's globals can use it.
_SEAL = """
set -e
compiler=$1 archive=$2 exports=$3
shift 3  # The linker's inputs and flags follow.
objcopy=$("$compiler" -print-prog-name=objcopy) ar=$("$compiler" -print-prog-name=ar)
roots=$(grep -o 'ingot_[a-z_]*(' "$exports" | sed 's/^/-Wl,-u,/; s/($//')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$ar" x --output="$work" "$("$compiler" -print-file-name=libstdc++.a)" string-inst.o
"$compiler" -r -nostdlib -Wl,--force-group-allocation,--gc-sections $roots "$@" "$work"/*.o -lgcc \\
  -o "$work/ingot.o"
"$objcopy" --wildcard --weaken-symbol='_Z*' --rename-section .init_array=.init_array.00200 "$work/ingot.o"
"$objcopy" --strip-debug --wildcard --keep-global-symbol='ingot_*' "$work/ingot.o"
"$ar" rcsD "$archive" "$work/ingot.o"
"""

def _sealed_archive_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    inputs = depset(transitive = [dep[CcInfo].linking_context.linker_inputs for dep in ctx.attr.deps + ctx.attr.overrides])
    objects = [
        file
        for linker_input in inputs.to_list()
        for library in linker_input.libraries
        for file in library.pic_objects or library.objects or []
    ]
    overrides = [target.label for target in ctx.attr.overrides]

    # The linker keeps the first copy of an inline function, and those outside the kernels' packages
    # are compiled for size.
    objects = sorted(objects, key = lambda file: (file.owner not in overrides, file.owner.package.startswith(("core", "runtime/cpu"))))
    objects += ctx.files.archives
    flags = ["-Wl,--allow-multiple-definition"] if overrides else []
    ctx.actions.run_shell(
        command = _SEAL,
        arguments = [toolchain.compiler_executable] + [file.path for file in [ctx.outputs.out, ctx.file._header] + objects] + flags,
        inputs = depset(objects + [ctx.file._header], transitive = [toolchain.all_files]),
        outputs = [ctx.outputs.out],
        mnemonic = "SealArchive",
        use_default_shell_env = True,
    )

_sealed_archive = rule(
    implementation = _sealed_archive_impl,
    attrs = {
        "archives": attr.label_list(allow_files = True),
        "deps": attr.label_list(providers = [CcInfo]),
        "out": attr.output(),
        "overrides": attr.label_list(providers = [CcInfo]),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_header": attr.label(default = "//runtime/c:ingot.h", allow_single_file = True),
    },
    toolchains = use_cpp_toolchain(),
)

def embedded_library(name, deps, libraries, overrides = []):
    """libNAME.a, libNAME.so, and NAME, a cc_library of the first with the headers.

    `libraries` are the shared ones that `deps` need. What `overrides` define replaces the same names in
    `deps`, and code that only those reached is left out.
    """
    public = ["//visibility:public"]
    _sealed_archive(
        name = name + "_sealed",
        out = "lib%s.a" % name,
        # The API uses a fraction of xxHash. For Arm it is compiled, and so among the objects of `deps`.
        archives = by_processor(x86 = ["@xxhash_archive//:lib/libxxhash.a"], arm = []),
        overrides = overrides,
        deps = deps + ["//runtime/c:older_hosts"],
        visibility = public,
    )
    cc_library(
        name = name,
        srcs = ["lib%s.a" % name],
        linkopts = ["-lm", "-pthread"],
        linkstatic = True,
        deps = libraries + ["//runtime/c:headers"],
        visibility = public,
    )
    cc_binary(
        name = "lib%s.so" % name,
        additional_linker_inputs = ["//runtime/c:exports.map"],
        linkopts = [
            "-Wl,--version-script=$(location //runtime/c:exports.map)",
            "-Wl,-soname,lib%s.so" % name,
            "-Wl,-u,ingot_last_error",  # Brings in the archive's one object.
            "-Wl,-z,defs",
            # Threads that have used it hold its destructors.
            "-Wl,-z,nodelete",
            "-Wl,--as-needed",
        ],
        linkshared = True,
        deps = [name],
        visibility = public,
    )
