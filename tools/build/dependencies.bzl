"""External repositories: views of what bazelw, python.sh and aarch64.sh install, and of CUDA."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")
load(":aarch64_repositories.bzl", "AARCH64_LIBRARIES", "aarch64_repository", "qemu_repository")
load(":cuda_repository.bzl", "cuda_repository")
load(":python_repositories.bzl", "nanobind_repository", "xgrammar_repository")

def _prefix(ctx):
    prefix = ctx.os.environ.get("INGOT_PREFIX")
    if prefix:
        return ctx.path(prefix)

    # Bazel was started without bazelw, as another workspace may be. Let that install the prefix.
    ctx.report_progress("Installing Ingot's libraries, which happens once")
    result = ctx.execute([ctx.path(Label("//:bazelw")), "--print-prefix"], timeout = 3600)
    if result.return_code != 0:
        fail("Ingot's libraries could not be installed: " + result.stderr)
    return ctx.path(result.stdout.strip())

def _stand_in_impl(ctx):
    ctx.file(ctx.attr.path.rpartition("/")[0] + "/BUILD")
    ctx.symlink(ctx.attr.src, ctx.attr.path)

# A rule set of one file.
_stand_in = repository_rule(
    implementation = _stand_in_impl,
    attrs = {"path": attr.string(), "src": attr.label()},
)

def _prefix_folder_impl(ctx):
    for entry in _prefix(ctx).get_child(ctx.attr.folder).readdir():
        if entry.basename != "WORKSPACE":
            ctx.symlink(entry, entry.basename)

_prefix_folder = repository_rule(
    implementation = _prefix_folder_impl,
    attrs = {"folder": attr.string()},
    environ = ["INGOT_PREFIX"],
)

def _matches(prefix, pattern):
    """The paths under the prefix that match a pattern whose last part may hold one `*`."""
    folder, _, name = pattern.rpartition("/")
    if "*" not in name:
        return [prefix.get_child(pattern)]
    head, tail = name.split("*")
    return [
        entry
        for entry in prefix.get_child(folder).readdir()
        if entry.basename.startswith(head) and entry.basename.endswith(tail)
    ]

# Headers alone serve every processor. On Arm, a compiled library is its namesake in @aarch64, and a
# target that needs any other is skipped as incompatible.
_LIBRARY_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

HEADERS = glob(["include/**"], allow_empty = True)

LIBRARIES = glob(["lib/*"], allow_empty = True)

ON_ARM = {on_arm}

ARM, OTHER = "@platforms//cpu:aarch64", "//conditions:default"

cc_library(
    name = "{name}",
    srcs = select({{ARM: [], OTHER: LIBRARIES}}),
    hdrs = select({{ARM: [] if ON_ARM else HEADERS, OTHER: HEADERS}}),
    includes = ["include"],
    target_compatible_with = ["@platforms//cpu:x86_64"] if LIBRARIES and not ON_ARM else [],
    visibility = ["//visibility:public"],
    deps = select({{ARM: ON_ARM, OTHER: []}}),
)

exports_files(glob(["bin/*", "lib/*"], allow_empty = True))
"""

def _prefix_library_impl(ctx):
    layout = {"bin": ctx.attr.tools, "include": ctx.attr.headers, "lib": ctx.attr.libraries}
    for folder, patterns in layout.items():
        for pattern in patterns:
            for path in _matches(_prefix(ctx), pattern):
                ctx.symlink(path, folder + "/" + path.basename)
    name = ctx.attr.target
    ctx.file("BUILD", _LIBRARY_BUILD.format(name = name, on_arm = ["@aarch64//:" + name] if name in AARCH64_LIBRARIES else []))

_prefix_library_repository = repository_rule(
    implementation = _prefix_library_impl,
    attrs = {
        "headers": attr.string_list(),
        "libraries": attr.string_list(doc = "Shared libraries, named by soname."),
        "target": attr.string(doc = "The name as given. Bzlmod lengthens the repository's own."),
        "tools": attr.string_list(),
    },
    environ = ["INGOT_PREFIX"],
)

# The operators "_json" and "_json_pointer" make every source that includes the header instantiate a
# parser, which takes a second. So this copy of it lets JSON_NO_AUTOMATIC_UDLS leave them out.
def _json_impl(ctx):
    folder = _prefix(ctx).get_child("include/nlohmann")
    for entry in folder.readdir():
        if entry.basename != "json.hpp":
            ctx.symlink(entry, "include/nlohmann/" + entry.basename)
    text = ctx.read(folder.get_child("json.hpp"))
    for line, guarded in {
        "#if JSON_USE_GLOBAL_UDLS": "#if JSON_USE_GLOBAL_UDLS && !defined(JSON_NO_AUTOMATIC_UDLS)",
        "inline namespace literals": "#ifndef JSON_NO_AUTOMATIC_UDLS\ninline namespace literals",
        "}  // namespace literals": "}\n#endif",
    }.items():
        text = text.replace(line, guarded)
    ctx.file("include/nlohmann/json.hpp", text, executable = False, legacy_utf8 = False)
    ctx.file("BUILD", _LIBRARY_BUILD.format(name = "nlohmann_json", on_arm = []))

_json_repository = repository_rule(implementation = _json_impl, environ = ["INGOT_PREFIX"])

def _prefix_library(name, **kwargs):
    _prefix_library_repository(name = name, target = name, **kwargs)

# Repository name: (headers, libraries). Depend on one as "@name", and list it in MODULE.bazel.
_LIBRARIES = {
    "cli11": (["include/CLI"], []),
    "curl": (["include/curl"], ["lib/libcurl.so.4"]),
    "eigen": (["include/eigen3/Eigen"], []),
    "googletest": (
        ["include/gtest", "include/gmock"],
        ["lib/libgmock_main.so.1.18.0", "lib/libgmock.so.1.18.0", "lib/libgtest.so.1.18.0"],
    ),
    "highway": (["include/hwy"], ["lib/libhwy.so.1"]),
    "httplib": (["include/httplib.h"], []),
    "indicators": (["include/indicators"], []),
    "libcrypto": (["include/openssl"], ["lib/libcrypto.so.3"]),
    "libcsv": (["usr/include/csv.h"], ["usr/lib/x86_64-linux-gnu/libcsv.so.3"]),
    "libedit": (["include/histedit.h"], ["lib/libedit.so.0"]),
    "libiconv": (["include/iconv.h"], ["lib/libiconv.so.2"]),
    "libzip": (["include/zip.h", "include/zipconf.h"], ["lib/libzip.so.5"]),
    "onednn": (["include/oneapi"], ["lib/libdnnl.so.3"]),
    "pcre2": (["include/pcre2.h"], ["lib/libpcre2-8.so.0"]),
    "simde": (["include/simde"], []),
    "utf8proc": (["include/utf8proc.h"], ["lib/libutf8proc.so.3"]),
    "xxhash": (["include/xxhash.h"], ["lib/libxxhash.so.0"]),
    "zlib": (["include/zlib.h", "include/zconf.h"], ["lib/libz.so.1"]),
}

def _define_libraries():
    aarch64_repository(name = "aarch64")
    qemu_repository(name = "qemu_aarch64")
    cuda_repository(name = "cuda")
    _json_repository(name = "nlohmann_json")
    nanobind_repository(name = "nanobind")
    xgrammar_repository(name = "xgrammar")
    for library, (headers, libraries) in _LIBRARIES.items():
        _prefix_library(name = library, headers = headers, libraries = libraries)

    # Only a launched program loads the library, from the path that the compiler records in it.
    _prefix_library(
        name = "openmpi",
        headers = ["include/mpi.h", "include/mpi_portable_platform.h"],
        tools = ["bin/mpirun"],
    )
    _prefix_library(name = "xxhash_archive", libraries = ["lib/libxxhash.a"])
    _prefix_library(name = "patchelf", tools = ["bin/patchelf"])
    _prefix_library(
        name = "protobuf",
        headers = ["include/google", "include/absl", "include/utf8_*.h"],
        libraries = ["lib/libprotobuf.so.33.5.0", "lib/libabsl_*.so.2601.0.0"],
        tools = ["bin/protoc"],
    )

def ingot_dependencies(name = None):  # buildifier: disable=unused-variable
    """Defines every repository that Ingot needs. Call it from WORKSPACE, after any rule sets of your own."""
    maybe(_prefix_folder, name = "rules_cc", folder = "usr/share/bazel/rules/cc")
    maybe(_prefix_folder, name = "bazel_skylib", folder = "usr/share/bazel/tools/skylib")
    maybe(_stand_in, name = "rules_python", path = "python/defs.bzl", src = Label(":no_python.bzl"))
    maybe(_stand_in, name = "rules_shell", path = "shell/sh_test.bzl", src = Label(":native_shell.bzl"))
    _define_libraries()

def _libraries_impl(ctx):
    _define_libraries()

    # It depends on nothing but this file, so a consumer's lock file need not record it.
    return ctx.extension_metadata(reproducible = True)

libraries = module_extension(
    implementation = _libraries_impl,
    doc = "The repositories of ingot_dependencies(), less the rule sets, which are modules.",
)
