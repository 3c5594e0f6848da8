use actiond_sdk::{Call, Failure, Result};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::{PaymentId, Stripe};

#[derive(Deserialize)]
pub struct RefundParams {
    payment_intent: Option<String>,
    charge: Option<String>,
    /// In the currency's minor unit.
    pub amount: u64,
    currency: String,
    reason: Option<String>,
    reverse_transfer: Option<bool>,
    account: Option<String>,
}

#[derive(Serialize)]
pub struct Refunded {
    refund_id: String,
    /// `succeeded`, or `pending` or `requires_action` while the money is on its way.
    status: Option<String>,
    amount: u64,
    currency: String,
}

#[derive(Deserialize)]
struct Payment {
    currency: String,
    /// Set when the money went on to a connected account.
    transfer_data: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Refund {
    id: String,
    status: Option<String>,
    failure_reason: Option<String>,
}

/// Checks the payment's currency and where its money went, then refunds it.
pub fn refund(call: &Call, params: RefundParams) -> Result<Refunded> {
    let stripe = Stripe::new(call, params.account)?;
    let id = PaymentId::one_of(params.payment_intent.as_deref(), params.charge.as_deref())?;

    // Stripe reads `amount` in the payment's currency, whichever one the approver was shown.
    let payment: Payment = stripe.fetch(stripe.get(id.collection(), id.as_str()))?;
    if payment.currency != params.currency {
        return Err(Failure::Invalid(format!(
            "{} was paid in {}, not {}; propose the refund in the payment's currency",
            id.as_str(),
            payment.currency,
            params.currency
        )));
    }

    if payment.transfer_data.is_some() && params.reverse_transfer.is_none() {
        return Err(Failure::Invalid(format!(
            "{} was passed on to a connected account; propose the refund with `reverse_transfer`: true takes the \
             money back from that account, and false has the platform pay",
            id.as_str()
        )));
    }

    let mut request = stripe
        .post("refunds")
        .form(id.field(), id.as_str())
        .form("amount", &params.amount.to_string())
        // Lets a person find the refund in Stripe after an unknown outcome.
        .form("metadata[actiond_proposal]", &call.proposal_id);
    if let Some(reason) = &params.reason {
        request = request.form("reason", reason);
    }
    if let Some(reverses) = params.reverse_transfer {
        request = request.form("reverse_transfer", &reverses.to_string());
    }
    let Refund { id, status, failure_reason } = stripe.fetch(request)?;

    if let Some(status @ ("failed" | "canceled")) = status.as_deref() {
        let reason = failure_reason.as_deref().unwrap_or("no reason given");
        return Err(Failure::Rejected(format!("Stripe marked refund {id} as {status}: {reason}")));
    }
    Ok(Refunded { refund_id: id, status, amount: params.amount, currency: params.currency })
}
