"""Compiles several sources as one, so that the templates which they share are compiled once."""

load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")

JoinedInfo = provider("What a joined source includes, so that each can be linted alone.", fields = ["sources"])

def _joined_source_impl(ctx):
    joined = ctx.actions.declare_file(ctx.label.name + ".cc")
    paths = [source.path.removeprefix(ctx.label.workspace_root + "/") for source in ctx.files.srcs]
    ctx.actions.write(joined, "".join(['#include "%s"\n' % path for path in paths]))
    return [
        DefaultInfo(files = depset([joined])),
        CcInfo(compilation_context = cc_common.create_compilation_context(headers = depset(ctx.files.srcs))),
        JoinedInfo(sources = ctx.files.srcs),
    ]

joined_source = rule(
    implementation = _joined_source_impl,
    doc = "Writes a file that includes `srcs`. A library has it in its `srcs` and its `implementation_deps`.",
    attrs = {"srcs": attr.label_list(allow_files = [".cc"])},
)
