// Rewrites a Swagger 2.0 file in place as OpenAPI 3.0, which is the oldest that the validator reads.
import { readFileSync, writeFileSync } from "node:fs";
import converter from "swagger2openapi";

const file = process.argv[2];
const description = JSON.parse(readFileSync(file, "utf8"));
if (description.swagger) {
  const { openapi } = await converter.convertObj(description, { patch: true, warnOnly: true, resolve: false });
  writeFileSync(file, JSON.stringify(openapi));
}
