"""Opens the inbox, changes the policy and reloads, over and over. It reports as noise.rs does.

Its arguments are the review listener, an approver's token, the policy file, and the seconds to go on for.
"""

import json
import sys
import time
from pathlib import Path

from harness import Client
from inputs import change_policy

PAUSE_SECONDS = 0.1


def main(address: str, token: str, policy: str, seconds: str) -> None:
    approver = Client(address, token)
    browser = Client(address)
    browser.send("/login", f"token={token}")
    end = time.monotonic() + float(seconds)
    rounds = 0
    while time.monotonic() < end:
        # Any other status would have ended this program.
        print(json.dumps({"sent": 2 * rounds + 1, "answers": {"200": 2 * rounds}}), flush=True)
        # The gate closes a connection that was idle throughout a long reload.
        browser.connection.close()
        if "/proposals/" not in browser.send("/"):
            sys.exit("the inbox lists no proposal")
        change_policy(Path(policy), rounds)
        approver.call("/v1/reload", {})
        rounds += 1
        time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
