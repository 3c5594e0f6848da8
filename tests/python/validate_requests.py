"""Holds recorded requests to an OpenAPI description, with openapi-core. It prints a line for each fault."""

import base64
import json
import sys
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from jsonschema_path import SchemaPath
from openapi_core.testing import MockRequest
from openapi_core.validation.request.validators import V30RequestValidator
from werkzeug.datastructures import MultiDict

description = json.loads(Path(sys.argv[1]).read_text())
requests = json.loads(Path(sys.argv[2]).read_text())
PATCH_TYPES = {"application/merge-patch+json": json.loads, "*/*": json.loads}


def only(operation):
    """The description with one operation, so that no other can answer for it, and with no sign-in to check."""
    method, path = operation.split(" ", 1)
    item = description["paths"][path]
    alone = {"parameters": item.get("parameters", []), method.lower(): {**item[method.lower()], "security": []}}
    return {**description, "servers": [{"url": "http://api.test"}], "paths": {path: alone}}


for sent in requests:
    url = urlsplit(sent["path"])
    request = MockRequest(
        "http://api.test",
        sent["method"].lower(),
        "/" + unquote(url.path).split("/", 2)[2],
        args=MultiDict(parse_qsl(url.query, keep_blank_values=True)),
        headers=sent["headers"],
        data=base64.b64decode(sent["body"]),
        content_type=sent["headers"].get("content-type", ""),
    )
    spec = SchemaPath.from_dict(only(sent["operation"]))
    for error in V30RequestValidator(spec, extra_media_type_deserializers=PATCH_TYPES).iter_errors(request):
        # GitHub's description marks some of its path parameters read-only, which no request could satisfy.
        if getattr(error, "location", "") == "path" and "read-only" in repr(error.__cause__):
            continue
        print(f"{sent['operation']}: {error!r} {error.__cause__!r}"[:700].replace("\n", " "))
print("checked", len(requests))
