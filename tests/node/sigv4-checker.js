// Answers 200 only to requests whose signature aws4, an independent signer, arrives at too.
// Its arguments are the service and the secret key. It echoes the session token, as S3's errors do.
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import aws4 from "aws4";

const [service, secretAccessKey] = process.argv.slice(2);

function isSigned({ method, url, headers }, body) {
  const names = /SignedHeaders=([^,]+)/.exec(headers.authorization)?.[1].split(";") ?? [];
  const signed = Object.fromEntries(names.map((name) => [name, headers[name]]));
  const request = { service, region: "eu-west-1", method, path: url, body, headers: signed, doNotModifyHeaders: true };
  const signer = new aws4.RequestSigner(request, { accessKeyId: "AKIDTEST", secretAccessKey });
  signer.datetime = headers["x-amz-date"];
  const hashed = signed["x-amz-content-sha256"] === createHash("sha256").update(body).digest("hex");
  return hashed && names.includes("x-amz-security-token") && signer.authHeader() === headers.authorization;
}

const server = createServer(async (request, response) => {
  const status = isSigned(request, await buffer(request)) ? 200 : 403;
  response.writeHead(status).end(request.headers["x-amz-security-token"]);
}).listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
