"""Stands in for rules_shell in a WORKSPACE that lacks it. Bazel 7 has the rule built in."""

def sh_test(**kwargs):
    native.sh_test(**kwargs)  # buildifier: disable=native-sh-test
