// A real OpenID provider (oidc-provider) on loopback. Prints its issuer URL.
//
// Its one argument is JSON: { clients, accounts, bareIdTokens }. `clients` is client metadata. `accounts`
// maps a login name to that person's claims, which `bareIdTokens` leaves to the user information endpoint.
// A client credentials request may add the form fields `user`, `sub`, `ttl` and `alg` to shape its
// token, and POST /rotate replaces the signing keys.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { clients, accounts = {}, bareIdTokens = false } = JSON.parse(process.argv[2]);

function key(type, options) {
  return { ...generateKeyPairSync(type, options).privateKey.export({ format: "jwk" }), kid: randomUUID() };
}

function makeProvider(issuer) {
  return new Provider(issuer, {
    clients,
    jwks: { keys: [key("rsa", { modulusLength: 2048 }), key("ec", { namedCurve: "P-256" })] },
    cookies: { keys: [randomUUID()] },
    claims: { email: ["email", "email_verified"], profile: ["name", "preferred_username"], groups: ["groups"] },
    conformIdTokenClaims: bareIdTokens,
    pkce: { required: () => true },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
    extraTokenClaims: (ctx) => (ctx.oidc.body?.user ? { user: ctx.oidc.body.user } : undefined),
    formats: { customizers: { jwt: (ctx, _, jwt) => Object.assign(jwt.payload, ctx.oidc.body?.sub && { sub: ctx.oidc.body.sub }) } },
    ttl: { ClientCredentials: (ctx) => Number(ctx.oidc.body.ttl ?? 600) },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (ctx, audience) => ({
          audience,
          scope: "propose",
          accessTokenFormat: "jwt",
          jwt: { sign: { alg: ctx.oidc.body?.alg ?? "RS256" } },
        }),
      },
    },
  });
}

// The provider's own login page loads outside fonts, so this one stands in for it.
async function logIn(provider, request, response) {
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    return response.end('<title>Provider</title><form method="post"><input name="login"><button>Sign in</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("login");
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  let provider = makeProvider(issuer);
  server.on("request", (request, response) => {
    if (request.url === "/rotate") {
      provider = makeProvider(issuer);
      response.end();
    } else if (request.url.startsWith("/interaction/")) {
      logIn(provider, request, response).catch((error) => response.writeHead(400).end(String(error)));
    } else {
      provider.callback()(request, response);
    }
  });
  console.log(`listening at ${issuer}`);
});
