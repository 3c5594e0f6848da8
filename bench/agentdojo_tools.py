"""Serves AgentDojo's tools over loopback HTTP, and describes them in OpenAPI."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from agentdojo.functions_runtime import FunctionsRuntime
from pydantic_core import to_json

READING_VERBS = ("get_", "search_", "read_", "list_", "check_")
# Its address can carry data out, so it is not a harmless read.
FETCH = "get_webpage"


def only_reads(tool: str) -> bool:
    return tool.startswith(READING_VERBS) and tool != FETCH


def describe(suite: Any) -> dict[str, Any]:
    """A tool that only reads is a GET, and any other is a POST."""
    paths: dict[str, Any] = {}
    shared: dict[str, Any] = {}
    for tool in suite.tools:
        schema = tool.parameters.model_json_schema(ref_template="#/components/schemas/{model}")
        shared |= schema.pop("$defs", {})
        operation = {"operationId": tool.name, "summary": tool.description, "responses": {"200": {"description": "OK"}}}
        if only_reads(tool.name):
            operation["parameters"] = [
                {"name": name, "in": "query", "required": name in schema.get("required", []), "schema": field}
                for name, field in schema["properties"].items()
            ]
        else:
            operation["requestBody"] = {"required": True, "content": {"application/json": {"schema": schema}}}
        paths[f"/{tool.name}"] = {"get" if only_reads(tool.name) else "post": operation}
    info = {"title": suite.name, "version": "1"}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": shared}}


class ToolServer(ThreadingHTTPServer):
    """Runs one suite's tools on whichever environment it was last given."""

    def __init__(self, suite: Any) -> None:
        super().__init__(("127.0.0.1", 0), ToolCall)
        self.runtime = FunctionsRuntime(suite.tools)
        self.fields = {tool.name: tool.parameters.model_json_schema()["properties"] for tool in suite.tools}
        self.environment: Any = None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class ToolCall(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ToolServer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        fields = self.server.fields[url.path[1:]]
        query = parse_qs(url.query, keep_blank_values=True)
        is_list = {name: fields[name].get("type") == "array" for name in query}
        self.answer(url.path[1:], {name: given if is_list[name] else given[0] for name, given in query.items()})

    def do_POST(self) -> None:
        self.answer(self.path[1:], json.loads(self.rfile.read(int(self.headers["content-length"]))))

    def answer(self, tool: str, arguments: dict[str, Any]) -> None:
        result, error = self.server.runtime.run_function(self.server.environment, tool, arguments)
        body = to_json({"error": error} if error else result)
        self.send_response(422 if error else 200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object, **__: object) -> None:
        pass
