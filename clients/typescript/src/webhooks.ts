import type { Proposal } from "./models.js";

const TOLERANCE_SECONDS = 300;

export interface WebhookEvent {
  type: string;
  timestamp: string;
  data: { proposal: Proposal | null; url: string; [other: string]: unknown };
}

/** Its signature is missing or wrong, or it is over five minutes old. */
export class InvalidWebhook extends Error {
  override readonly name = "InvalidWebhook";
}

function decode(base64: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

/** Gives the event. `body` is exactly what was received, and `secret` is the route's `whsec_` key. */
export async function verifyWebhook(
  secret: string,
  headers: Headers | Record<string, string | string[] | undefined>,
  body: string | Uint8Array,
): Promise<WebhookEvent> {
  const header = (name: string): string => {
    if (headers instanceof Headers) return headers.get(name) ?? "";
    return String(Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1] ?? "");
  };
  const timestamp = header("webhook-timestamp");
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS)) {
    throw new InvalidWebhook("its timestamp is missing, or is not of the last five minutes");
  }
  const text = typeof body === "string" ? body : new TextDecoder().decode(body);
  const signed = new TextEncoder().encode(`${header("webhook-id")}.${timestamp}.${text}`);
  const bytes = decode(secret.trim().replace(/^whsec_/, ""));
  const key = await crypto.subtle.importKey("raw", bytes, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
  // There are several signatures while the gate's key is being replaced.
  for (const [, signature] of header("webhook-signature").matchAll(/(?:^| )v1,([A-Za-z0-9+/]{43}=)(?= |$)/g)) {
    if (await crypto.subtle.verify("HMAC", key, decode(signature), signed)) return JSON.parse(text);
  }
  throw new InvalidWebhook("no signature matches");
}
