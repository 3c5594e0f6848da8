"""Prints, as JSON, the spans of the OTLP requests that standard input holds in hex."""

import json
import sys

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def attributes(holder):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in holder.attributes}


# Protobuf messages that follow one another read as one.
request = ExportTraceServiceRequest.FromString(bytes.fromhex(sys.stdin.read()))
spans = [
    {
        "name": span.name,
        "trace": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "parent": span.parent_span_id.hex(),
        "attributes": attributes(span),
        "resource": attributes(batch.resource),
    }
    for batch in request.resource_spans
    for scope in batch.scope_spans
    for span in scope.spans
]
print(json.dumps(spans))
