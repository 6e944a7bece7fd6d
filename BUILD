# Dependencies point one way: core <- runtime <- ptq <- qat <- tools.
# Each group below is a layer together with the layers that may depend on it.

package_group(
    name = "tools_layer",
    packages = ["//tools/..."],
)

package_group(
    name = "qat_and_above",
    includes = [":tools_layer"],
    packages = ["//qat/..."],
)

package_group(
    name = "ptq_and_above",
    includes = [":qat_and_above"],
    packages = ["//ptq/..."],
)

package_group(
    name = "runtime_and_above",
    includes = [":ptq_and_above"],
    packages = ["//runtime/..."],
)

package_group(
    name = "core_and_above",
    includes = [":runtime_and_above"],
    packages = ["//core/..."],
)

exports_files([
    "LICENSE",
    "bazelw",
])
