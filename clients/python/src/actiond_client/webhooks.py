"""Checks that a notification came from the gate."""

from collections.abc import Mapping
from typing import Any

from standardwebhooks.webhooks import Webhook, WebhookVerificationError


class InvalidWebhook(Exception):
    """Its signature is missing or wrong, or it is over five minutes old."""


def verify_webhook(secret: str, headers: Mapping[str, str], body: bytes | str) -> dict[str, Any]:
    """Returns the event. `body` is exactly what was received, and `secret` is the route's `whsec_` key."""
    if not secret.strip().removeprefix("whsec_"):
        raise ValueError("the secret is empty, so anyone could sign")
    try:
        event: dict[str, Any] = Webhook(secret.strip()).verify(body, dict(headers))
    except (WebhookVerificationError, ValueError) as error:
        raise InvalidWebhook(str(error)) from error
    return event
