"""An action that reads pages under a named rule, and then makes a write that depends on all of them.

The gate keeps answers only for rules that read `responses`, which `builtin:request` cannot have. So the handler is the
tests' probe, which makes the requests that its parameters list.
"""

import hashlib
import subprocess
from typing import Any

from harness import REPOSITORY
from inputs import note
from installation import Installation

PAGE_BYTES = 65_000
MANIFEST = """
action = "note"
description = "Reads pages, and then writes"
effect = "reversible"
component = "probe.wasm"
sha256 = "{sha256}"
params.type = "object"

[[egress]]
name = "pages"
upstream = "api"
method = "GET"
path = "/items/*"
max_calls = {pages}

[[egress]]
upstream = "api"
method = "POST"
path = "/notes"
when = "size(responses.pages) == {pages} && responses.pages.all(page, page.json.all(item, item.id > 0))"
"""


def build_probe() -> bytes:
    # The tests build it in the same place.
    target = REPOSITORY / "target/tmp/probe"
    build = ["cargo", "build", "--quiet", "--locked", "--release", "--target", "wasm32-wasip2", "--target-dir"]
    subprocess.run([*build, str(target)], cwd=REPOSITORY / "tests/guests/probe", check=True)
    return (target / "wasm32-wasip2/release/probe.wasm").read_bytes()


def install(site: Installation, pages: int) -> dict[str, Any]:
    """Returns a proposal for it, in which `@` stands for a serial number."""
    probe = build_probe()
    (site.folder / "handlers/probe.wasm").write_bytes(probe)
    site.append("handlers/note.toml", MANIFEST.format(sha256=hashlib.sha256(probe).hexdigest(), pages=pages))
    site.add_rule("note", "note", "true", "allow")
    read = {"do": "send", "door": "send", "method": "GET", "url": f"/items/{PAGE_BYTES}", "body": ""}
    write = read | {"method": "POST", "url": "/notes"}
    # Without the last step, the probe would return every page as its result.
    return note("@", steps=[*[read] * pages, write, {"do": "return", "text": "{}"}])
