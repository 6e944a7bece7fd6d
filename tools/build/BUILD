sh_test(
    name = "prefix_test",
    size = "small",
    srcs = ["prefix_test.sh"],
    data = [
        "prefix.sh",
        "serve_folder.pl",
    ],
)
