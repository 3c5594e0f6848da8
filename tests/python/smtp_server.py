"""An SMTP server on loopback, which writes each mail that it accepts to mail.jsonl.

Usage: smtp_server.py plain|starttls|tls. With TLS it reads cert.pem and key.pem, and wants the user
`gate` with the password in password.txt, which also serves as its XOAUTH2 token.
It refuses the mailbox `nobody`.
"""

import asyncio
import base64
import email
import email.policy
import json
import logging
import ssl
import sys
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult


class Mailbox:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def auth_XOAUTH2(self, server, arguments):
        wanted = b"user=gate\1auth=Bearer " + Path("password.txt").read_bytes() + b"\1\1"
        return AuthResult(success=base64.b64decode(arguments[1]) == wanted, handled=False)

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        record = {
            "recipients": envelope.rcpt_tos,
            "hello": session.host_name,
            "signed_in": bool(session.authenticated),
            "headers": {name.lower(): str(value) for name, value in mail.items()},
            "body": mail.get_content(),
        }
        with open("mail.jsonl", "a") as file:
            file.write(json.dumps(record) + "\n")
        return "250 OK"


def authenticate(server, session, envelope, mechanism, given):
    is_right = (given.login, given.password) == (b"gate", Path("password.txt").read_bytes())
    return AuthResult(success=is_right, handled=False)


async def serve(mode):
    options, context = {}, None
    if mode != "plain":
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain("cert.pem", "key.pem")
        options = {"authenticator": authenticate, "auth_require_tls": mode == "starttls"}
    if mode == "starttls":
        options |= {"tls_context": context, "require_starttls": True, "auth_required": True}
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(Mailbox(), hostname="localhost", **options), "127.0.0.1", 0, ssl=context if mode == "tls" else None
    )
    scheme = "smtps" if mode == "tls" else "smtp"
    print(f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


# Some tests fail the handshake on purpose.
logging.disable(logging.ERROR)
asyncio.run(serve(sys.argv[1]))
