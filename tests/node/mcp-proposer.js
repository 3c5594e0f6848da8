// Proposes each [action, params] in its argument with the official TypeScript MCP client, and prints how each ended.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { ACTIOND_URL, ACTIOND_TOKEN } = process.env;
const client = new Client({ name: "tests", version: "1" });
const requestInit = { headers: { authorization: `Bearer ${ACTIOND_TOKEN}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(`${ACTIOND_URL}/mcp`), { requestInit }));
const call = async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent;
const ended = [];
for (const [action, params] of JSON.parse(process.argv[2])) {
  let proposal = await call("propose_action", { action, params });
  while (["pending", "approved", "running"].includes(proposal.state)) {
    proposal = await call("check_proposal", { proposal_id: proposal.proposal_id });
  }
  ended.push(proposal);
}
console.log(JSON.stringify(ended));
await client.close();
