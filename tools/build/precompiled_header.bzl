"""Parses the standard library once for each set of flags, and not once for each source."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")

def _compile(ctx, toolchain, header):
    output = ctx.actions.declare_file(header.basename + ".gch", sibling = header)
    needs = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    step = {"action_name": ACTION_NAMES.cpp_compile, "feature_configuration": features}

    # A rule cannot see --per_file_copt, so a build that gives every file flags repeats them here.
    last = [flag for flag in ctx.var.get("precompiled_copts", "").split(",") if flag]
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        source_file = header.path,
        output_file = output.path,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts + last + ["-xc++-header"],
        system_include_directories = needs.system_includes,
        use_pic = True,
    )
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**step),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **step),
        inputs = depset([header], transitive = [needs.headers, toolchain.all_files]),
        outputs = [output],
        use_default_shell_env = True,
        mnemonic = "Precompile",
    )
    return output

def _precompiled_header_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    header = ctx.actions.declare_file("precompiled/%s.h" % ctx.label.name)

    # GCC reads the text where the flags turn out to differ, but clang would fail. So with any other
    # compiler the header is empty.
    is_gcc = toolchain.compiler == "gcc"
    ctx.actions.write(header, "".join(["#include <%s>\n" % name for name in ctx.attr.headers if is_gcc]))
    files = [header] + ([_compile(ctx, toolchain, header)] if is_gcc else [])
    return [CcInfo(compilation_context = cc_common.create_compilation_context(
        headers = depset(files),
        quote_includes = depset([header.dirname]),
    ))]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    doc = "A target that depends on this one, and has the same `copts`, can take --include=NAME.h.",
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "headers": attr.string_list(),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
