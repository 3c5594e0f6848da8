"""Proposes each [action, params] in its argument with the official Python MCP client, and prints how each ended."""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main():
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['ACTIOND_TOKEN']}"}, timeout=60)
    ended = []
    async with Client(streamable_http_client(f"{os.environ['ACTIOND_URL']}/mcp", http_client=http)) as client:
        for action, params in json.loads(sys.argv[1]):
            result = await client.call_tool("propose_action", {"action": action, "params": params})
            while result.structured_content["state"] in ["pending", "approved", "running"]:
                proposal = {"proposal_id": result.structured_content["proposal_id"]}
                result = await client.call_tool("check_proposal", proposal)
            ended.append(result.structured_content)
    print(json.dumps(ended))


asyncio.run(main())
