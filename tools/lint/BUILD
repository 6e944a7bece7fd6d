# A link to the configuration at the root, where editors look for it.
exports_files(["clang_tidy.yaml"])
