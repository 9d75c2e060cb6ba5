"""What the local servers raise."""


class SetupError(Exception):
    """A program could not be installed or started."""


class RequestError(Exception):
    """The API server refused a request."""

    code: int
    """The HTTP status."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class KubectlError(Exception):
    """kubectl exited with an error."""
