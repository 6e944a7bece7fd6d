"""@aarch64 and @qemu_aarch64, which aarch64.sh installs. Only --config=aarch64 fetches them."""

_TRIPLE = "aarch64-conda-linux-gnu"

def _installed(ctx, what):
    ctx.report_progress("Installing it, which happens once")
    result = ctx.execute([ctx.path(Label("//tools/build:aarch64.sh")), what], timeout = 3600)
    if result.return_code != 0:
        fail("%s could not be installed: %s" % (ctx.name, result.stderr))
    return result.stdout.strip()

_TOOLCHAIN = """
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc:defs.bzl", "cc_library", "cc_toolchain")

package(default_visibility = ["//visibility:public"])

ARM_LINUX = ["@platforms//cpu:aarch64", "@platforms//os:linux"]

platform(name = "platform", constraint_values = ARM_LINUX)

toolchain(
    name = "toolchain",
    target_compatible_with = ARM_LINUX,
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

filegroup(name = "no_files")

cc_toolchain(
    name = "gcc",
    all_files = ":no_files",
    compiler_files = ":no_files",
    dwp_files = ":no_files",
    linker_files = ":no_files",
    objcopy_files = ":no_files",
    strip_files = ":no_files",
    toolchain_config = ":gcc_config",
)

cc_toolchain_config(
    name = "gcc_config",
    abi_libc_version = "2.28",
    abi_version = "gcc",
    compile_flags = {compile_flags},
    compiler = "gcc",
    cpu = "aarch64",
    cxx_builtin_include_directories = ["{prefix}"],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = [
        "-Wl,-z,relro,-z,now",
        # Arm's kernels have pages of 4, 16 or 64 KB.
        "-Wl,-z,max-page-size=65536",
        # Where a program finds libstdc++, and what its libraries need, until it is put in the archive.
        "-Wl,--disable-new-dtags,-rpath,{runtime}:{libraries}/lib",
        "-Wl,-rpath-link,{runtime}:{libraries}/lib",
    ],
    link_libs = ["-Wl,--push-state,--as-needed", "-lstdc++", "-lm", "-ldl", "-Wl,--pop-state", "-pthread"],
    opt_compile_flags = ["-g0", "-O2", "-D_FORTIFY_SOURCE=1", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"],
    opt_link_flags = ["-Wl,--gc-sections"],
    target_libc = "glibc",
    target_system_name = "{triple}",
    tool_paths = {tool_paths},
    toolchain_identifier = "{triple}",
    unfiltered_compile_flags = ["-fno-canonical-system-headers"],
)
"""

_COMPILE_FLAGS = [
    "-fstack-protector",
    "-fno-omit-frame-pointer",
    "-Wno-free-nonheap-object",
    # Notes on how GCC 10 changed the passing of arguments.
    "-Wno-psabi",
    # These two are as on x86, for the libraries that are compiled along with Ingot too.
    "-fsigned-char",
    "-ffp-contract=off",
]

# Each is what the repository of that name is for Arm.
_LIBRARIES = """
cc_library(
    name = "googletest",
    srcs = ["googletest/src/gtest-all.cc", "googlemock/src/gmock-all.cc", "googlemock/src/gmock_main.cc"],
    hdrs = glob(["google*/include/**"]),
    copts = ["-O0", "-U_FORTIFY_SOURCE"],
    includes = ["googletest", "googletest/include", "googlemock", "googlemock/include"],
    textual_hdrs = glob(["google*/src/*"]),
)

cc_library(name = "xxhash", srcs = ["xxhash/xxhash.c"], hdrs = ["xxhash/xxhash.h"], includes = ["xxhash"])
"""

_HEADERS_AND_SHARED = """
cc_library(
    name = "{name}",
    srcs = glob(["{name}/*.so*"], allow_empty = True),
    hdrs = glob(["{name}/include/**"]),
    includes = ["{name}/include"],
)
"""

_SHARED = {
    "libcrypto": ("openssl", "libcrypto.so.3"),
    "libedit": ("histedit.h", "libedit.so.0"),
    "pcre2": ("pcre2.h", "libpcre2-8.so.0"),
    "utf8proc": ("utf8proc.h", "libutf8proc.so.3"),
}

AARCH64_LIBRARIES = _SHARED.keys() + ["googletest", "highway", "xxhash"]

def _aarch64_impl(ctx):
    prefix = _installed(ctx, "compiler")
    libraries = _installed(ctx, "libraries")
    host = ctx.execute([ctx.path(Label("//:bazelw")), "--print-prefix"], timeout = 3600).stdout.strip()

    # Bazel wants a path for each, although the package has no dwp and no llvm-cov.
    tools = ["ar", "cpp", "dwp", "gcc", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]
    build = _TOOLCHAIN.format(
        compile_flags = _COMPILE_FLAGS,
        libraries = libraries,
        prefix = prefix,
        runtime = ctx.path("%s/lib/gcc/%s" % (prefix, _TRIPLE)).readdir()[0],
        tool_paths = {tool: "%s/bin/%s-%s" % (prefix, _TRIPLE, tool) for tool in tools},
        triple = _TRIPLE,
    )
    for name, (header, library) in _SHARED.items():
        ctx.symlink("%s/include/%s" % (libraries, header), "%s/include/%s" % (name, header))
        ctx.symlink("%s/lib/%s" % (libraries, library), "%s/%s" % (name, library))
    for name in ["googletest", "googlemock"]:
        ctx.symlink(libraries + "/usr/src/googletest/" + name, name)

    # x86's own headers are all that these two need, so both processors compile one version of them.
    ctx.symlink(host + "/include/hwy", "highway/include/hwy")
    ctx.symlink(host + "/include/xxhash.h", "xxhash/xxhash.h")
    ctx.file("xxhash/xxhash.c", '#define XXH_STATIC_LINKING_ONLY\n#define XXH_IMPLEMENTATION\n#include "xxhash.h"\n')

    shared = [_HEADERS_AND_SHARED.format(name = name) for name in _SHARED.keys() + ["highway"]]
    ctx.file("BUILD", build + _LIBRARIES + "".join(shared))

aarch64_repository = repository_rule(implementation = _aarch64_impl, environ = ["INGOT_PREFIX"])

def _qemu_impl(ctx):
    ctx.file("run.sh", '#!/bin/sh\nexec %s "$@"\n' % _installed(ctx, "emulator"))
    ctx.file("BUILD", 'sh_binary(name = "run", srcs = ["run.sh"], visibility = ["//visibility:public"])\n')

qemu_repository = repository_rule(implementation = _qemu_impl)
