import { handler, readJson } from "./vendor/actiond.js";

export const action = handler(run);

/**
 * @param {unknown} value
 * @returns {number}
 */
function sum(value) {
  if (typeof value === "number") return value;
  return value && typeof value === "object" ? Object.values(value).reduce((total, it) => total + sum(it), 0) : 0;
}

/**
 * @param {import("./vendor/actiond.js").Call} call
 * @param {{ id: string, text?: string }} params
 */
async function run(call, { id, text }) {
  const options = text === undefined ? {} : { method: "POST", body: JSON.stringify({ text }) };
  /** @type {{ name?: string } | null} */
  const answer = await readJson(fetch(call.url("api", "items", id), options));
  const { user, attempt, settings, facts } = call;
  return { sum: sum(answer), name: answer?.name, user, attempt, settings, facts };
}
