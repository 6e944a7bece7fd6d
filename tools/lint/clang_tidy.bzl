"""An aspect that runs clang-tidy with each target's own flags. tools/lint/run applies it.

Each source file is one action, so Bazel's caches skip the files that did not change. A header is
checked through the sources that include it.
"""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("//tools/build:joined_source.bzl", "JoinedInfo")

# How the flags start that only gcc gets. The two compilers mean different things by -Wall, and
# clang rejects many of gcc's flags for code generation. A precompiled header fits only one level
# of optimization.
_GCC_ONLY = ("-Wall", "-Wextra", "-Werror", "-f", "--param=", "-O", "-D_FORTIFY_SOURCE", "-mearly-ra", "--include=")

# clang-tidy counts the warnings that it hid in system headers, so show its output only on failure.
_COMMAND = """
report=$1 tool=$2 prefix=$3
shift 3
gcc=("$prefix"/lib/gcc/*-conda-linux-gnu/*)
triple=$(basename "$(dirname "${gcc[0]}")")
"$tool" "$@" --target="$triple" --sysroot="$prefix/$triple/sysroot" \\
  --gcc-install-dir="${gcc[0]}" -Wno-unknown-warning-option >"$report" 2>&1 ||
  { cat "$report" >&2; exit 1; }
"""

def _compiler_flags(ctx, compilation):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    cpp = ctx.fragments.cpp
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        user_compile_flags = cpp.copts + cpp.cxxopts + ctx.rule.attr.copts,
        include_directories = compilation.includes,
        quote_include_directories = compilation.quote_includes,
        system_include_directories = compilation.system_includes,
        preprocessor_defines = depset(ctx.rule.attr.local_defines, transitive = [compilation.defines]),
    )
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = ACTION_NAMES.cpp_compile,
        variables = variables,
    )
    return [flag for flag in flags if not flag.startswith(_GCC_ONLY)]

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind not in ("cc_binary", "cc_library", "cc_test"):
        return []
    private_deps = getattr(ctx.rule.attr, "implementation_deps", [])
    compilation = cc_common.merge_compilation_contexts(
        compilation_contexts = [each[CcInfo].compilation_context for each in [target] + private_deps],
    )
    flags = _compiler_flags(ctx, compilation)

    # They are precompiled for one standard and one processor.
    if ctx.attr.precompiled and "-std=c++20" in flags and not any([flag.startswith("-m") for flag in flags]):
        is_test = any(["googletest" in flag for flag in flags])
        flags += ["-include-pch", ctx.attr.precompiled + ("/tests.pch" if is_test else "/sources.pch")]

    # GCC's precompiled headers differ from build to build, and would make every result stale.
    headers = [header for header in compilation.headers.to_list() if header.extension != "gch"]
    joined = [source for dep in private_deps if JoinedInfo in dep for source in dep[JoinedInfo].sources]
    reports = []
    for source in ctx.rule.files.srcs + joined:
        if source.extension not in ("cc", "cu") or not source.is_source:
            continue
        report = ctx.actions.declare_file("%s.tidy/%s.txt" % (ctx.label.name, source.short_path))
        ctx.actions.run_shell(
            command = _COMMAND,
            arguments = [
                report.path,
                ctx.attr.clang_tidy,
                ctx.attr.gcc_prefix,
                "--quiet",
                "--config-file=" + ctx.file._config.path,
                source.path,
                "--",
            ] + flags,
            inputs = [source, ctx.file._config] + [header for header in headers if header not in joined],
            outputs = [report],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
            use_default_shell_env = True,
        )
        reports.append(report)
    return [OutputGroupInfo(clang_tidy = depset(reports))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        # The paths hold a hash of their pins, so a new version misses the cache.
        "clang_tidy": attr.string(doc = "The program's path."),
        "gcc_prefix": attr.string(doc = "The prefix whose standard library the build uses."),
        "precompiled": attr.string(doc = "The folder with common_headers.h, precompiled, if any."),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_config": attr.label(default = ":clang_tidy.yaml", allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
