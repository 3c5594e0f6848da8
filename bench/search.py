"""Finding one action among thousands."""

import random
import time
from statistics import median
from urllib.parse import quote

from harness import REPOSITORY, Bench, Client, table
from installation import Installation

GITHUB = REPOSITORY / "tests/node/node_modules/@octokit/openapi/generated/api.github.com.json"
REQUESTS = REPOSITORY / "tests/suite/import/requests.tsv"


def measure(bench: Bench) -> None:
    """GitHub's description is imported several times over. Run tests/setup first, which installs it."""
    site = Installation(bench, "search")
    selection = ["--only", "issues_*"] if bench.quick else ["--all"]
    for copy in range(1 if bench.quick else 5):
        url = f"http://{bench.upstream}"
        site.run("import", "openapi", str(GITHUB), "--as", f"api{copy}", "--url", url, "--yes", *selection)
    started = time.monotonic()
    gate = site.serve()
    start_seconds = time.monotonic() - started
    agent = Client(gate.agent, site.agent_token)
    queries = [line.split("\t")[0] for line in REQUESTS.read_text().splitlines() if "\t" in line] * 4
    random.Random(1).shuffle(queries)
    times = []
    for query in queries:
        started = time.monotonic()
        agent.send(f"/v1/actions?limit=5&q={quote(query)}")
        times.append((time.monotonic() - started) * 1000)
    row = [f"{site.count_actions():,}", f"{start_seconds:.1f} s", f"{gate.process.resident_mib():.0f} MiB"]
    heads = ["Actions", "Start to ready", "Resident", "Search, median", "Slowest"]
    table(heads, [[*row, f"{median(times):.1f} ms", f"{max(times):.1f} ms"]])
