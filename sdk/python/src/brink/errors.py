"""What the client raises."""


class BrinkError(Exception):
    """A request failed. `code` is the server's stable name for the cause, and `status` its HTTP status."""

    def __init__(self, message: str, code: str = "", status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.retry_after = retry_after  # seconds


class Invalid(BrinkError):
    """The request is at fault, and would fail again."""


class Denied(BrinkError):
    """The token is missing or wrong, or does not allow this."""


class NotFound(BrinkError):
    """There is no such model."""


class Conflict(BrinkError):
    """The model's state does not allow this: it has other settings, for instance."""


class Unavailable(BrinkError):
    """The server is busy, full or not ready. The same request may succeed later."""


class Unreachable(Unavailable):
    """No answer came."""


def error_class(status: int) -> type[BrinkError]:
    if status in (408, 429) or status >= 500:
        return Unavailable
    classes = {400: Invalid, 401: Denied, 403: Denied, 404: NotFound, 409: Conflict, 413: Invalid, 422: Invalid}
    return classes.get(status, BrinkError)
