"""Write an actiond handler in Python.

Import every module at the top of a file: the component holds only those that the build loaded.
"""

import json as jsonlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from componentize_py_types import Err
from wit_world.exports import action as wit
from wit_world.imports import http

# Enough for an API's explanation; an HTML error page should not fill the agent's context.
QUOTED_CHARS = 500

Params = TypeVar("Params")


class Failure(Exception):
    """Raise a subclass to end the run without a result. The agent reads the message."""


class Invalid(Failure):
    """The parameters are wrong; the agent should propose something else."""


class Rejected(Failure):
    """The upstream refused for good."""


class Transient(Failure):
    """A passing fault. The host tries again only where that cannot repeat a write."""


class Unknown(Failure):
    """The action may have taken effect; a person resolves it."""


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


@dataclass(frozen=True)
class Response:
    """An upstream's answer. Header names are in lower case."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace").removeprefix("\ufeff")

    def json(self) -> Any:
        """An empty body counts as null."""
        try:
            return jsonlib.loads(self.text or "null", parse_constant=_refuse_constant)
        except ValueError as error:
            raise Transient(self._describe(f"not the expected JSON: {error}")) from error

    def success(self) -> "Response":
        """Passes a 2xx on, and raises the failure that any other status usually means."""
        if 200 <= self.status < 300:
            return self
        message = self._describe(self.text)
        if self.status in (400, 404, 410, 413, 422):
            raise Invalid(message)
        throttled = self.status == 403 and "retry-after" in self.headers
        if throttled or self.status in (408, 425, 429) or self.status >= 500:
            raise Transient(message)
        # After a redirect the host still ends a write as unknown.
        raise Rejected(message)

    def _describe(self, detail: str) -> str:
        detail = detail.strip()
        quoted = f"{detail[:QUOTED_CHARS]}…" if len(detail) > QUOTED_CHARS else detail
        return f"the upstream answered {self.status}{quoted and ': '}{quoted}"


@dataclass(frozen=True)
class Upstream:
    """A service that the manifest names. The host adds its credential."""

    base_url: str

    def send(
        self,
        method: str,
        *segments: str | int,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        json: object = None,
        form: Mapping[str, object] | None = None,
        body: bytes = b"",
    ) -> Response:
        """Sends a request, escaping each segment, and returns the answer whatever its status.

        A request that matches no [[egress]] rule ends the run. The host sets Content-Type.
        """
        url = "/".join([self.base_url, *(quote(str(segment), safe="") for segment in segments)])
        if query:
            url += "?" + urlencode(query, doseq=True)
        if json is not None:
            body = jsonlib.dumps(json, allow_nan=False).encode()
        elif form is not None:
            body = urlencode(form, doseq=True).encode()
        try:
            answer = http.send(http.Request(method, url, list((headers or {}).items()), body))
        except Err as error:
            # The host knows when a write is in doubt, and repeats it only if that is safe.
            left = isinstance(error.value, http.SendError_NoAnswer)
            what = "got no answer, and may have taken effect" if left else "was not sent"
            raise Transient(f"the request {what}: {error.value.value}") from None
        return Response(answer.status, {k.lower(): v for k, v in answer.headers}, answer.body)


class Call:
    """One attempt at one approved proposal."""

    def __init__(self, invocation: wit.Invocation) -> None:
        self.proposal_id = invocation.proposal_id
        self.action = invocation.action
        self.target = invocation.target
        self.agent = invocation.agent
        self.user = invocation.user
        self.idempotency_key = invocation.idempotency_key
        self.attempt = invocation.attempt
        self.settings: dict[str, Any] = jsonlib.loads(invocation.context)["settings"]
        self.facts: dict[str, Any] = jsonlib.loads(invocation.context).get("facts", {})
        self._base_urls = {upstream.name: upstream.base_url for upstream in invocation.upstreams}

    def upstream(self, name: str) -> Upstream:
        if name not in self._base_urls:
            raise Rejected(f"the handler needs the upstream `{name}`; name it in an [[egress]] rule of the manifest")
        return Upstream(self._base_urls[name])


class Handler(Generic[Params]):
    """Subclass it as `Action` in handler.py, which is where the build looks."""

    def handle(self, call: Call, params: Params) -> object:
        """Performs the action and returns a result that can be written as JSON."""
        raise NotImplementedError("define `handle` in your Action class")

    def run(self, invocation: wit.Invocation) -> str:
        try:
            result = self.handle(Call(invocation), jsonlib.loads(invocation.params))
        except Invalid as failure:
            raise Err(wit.Failure_Invalid(str(failure))) from None
        except Rejected as failure:
            raise Err(wit.Failure_Rejected(str(failure))) from None
        except Transient as failure:
            raise Err(wit.Failure_Transient(str(failure))) from None
        except Failure as failure:
            raise Err(wit.Failure_Unknown(str(failure))) from None
        return jsonlib.dumps(result, allow_nan=False)
