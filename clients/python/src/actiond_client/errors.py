"""What a call raises. A proposal that is blocked, denied or failed is an answer, and raises nothing."""

from typing import Any


class Refused(Exception):
    """The gate refused the request, for example because a parameter is wrong. The request did nothing."""

    def __init__(self, status: int, problem: dict[str, Any]) -> None:
        self.status = status
        self.code: str = problem.get("code", "")
        self.detail: str = problem.get("detail", f"the server answered {status}, and not as a gate would")
        self.errors: list[dict[str, str]] = problem.get("errors", [])
        # With the code `not_connected`, this is where the user can connect their account.
        self.connect_url: str | None = problem.get("connect_url")
        super().__init__(self.detail)


class Unreachable(Exception):
    """The gate gave no usable answer in time. A proposal may have been stored: repeat it with `idempotency_key`."""

    def __init__(self, cause: str, idempotency_key: str | None) -> None:
        self.idempotency_key = idempotency_key
        advice = f"; it may have the proposal, so repeat it with the key {idempotency_key}" if idempotency_key else ""
        super().__init__(f"the gate did not answer ({cause}){advice}")
