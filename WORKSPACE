workspace(name = "ingot")

load("//tools/build:dependencies.bzl", "ingot_dependencies")

ingot_dependencies()
