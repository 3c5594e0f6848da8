// Starts the MCP reference server on a free loopback port, and appends each request's body to the file in its argument.
import { appendFileSync } from "node:fs";
import { Server } from "node:http";

const log = process.argv[2];
const listen = Server.prototype.listen;
// By itself it would listen on every interface.
Server.prototype.listen = function () {
  this.prependListener("request", (request) => {
    const push = request.push.bind(request);
    request.push = (chunk) => {
      appendFileSync(log, chunk ?? "\n");
      return push(chunk);
    };
  });
  return listen.call(this, 0, "127.0.0.1", () => console.log(`http://127.0.0.1:${this.address().port}/mcp`));
};
await import("./node_modules/@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js");
