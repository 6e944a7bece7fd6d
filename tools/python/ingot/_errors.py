class Error(RuntimeError):
    """Any failure that Ingot reports.

    `code` is one of invalid_argument, not_found, corrupt, unsupported, io, numeric, cancelled,
    out_of_memory, context_full and cut_short.
    """

    def __init__(self, message: str, code: str = "invalid_argument") -> None:
        super().__init__(message)
        self.code = code
