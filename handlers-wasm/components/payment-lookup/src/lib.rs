//! `billing.payment.get`: what an agent needs to know before it proposes a refund.
//!
//! Stripe's own objects hold a client secret, addresses and card details, so only these fields pass.

use actiond_sdk::{Call, Result};
use serde::{Deserialize, Serialize};
use stripe::{PaymentId, Stripe};

actiond_sdk::handler!(look_up);

#[derive(Deserialize)]
struct Params {
    payment_intent: Option<String>,
    charge: Option<String>,
    account: Option<String>,
}

#[derive(Serialize)]
struct Payment {
    #[serde(flatten)]
    facts: Facts,
    amount_refunded: u64,
    amount_refundable: u64,
    disputed: bool,
}

/// The fields that payment intents and charges share.
#[derive(Deserialize, Serialize)]
struct Facts {
    id: String,
    status: String,
    amount: u64,
    currency: String,
    created: i64,
    customer: Option<String>,
}

#[derive(Deserialize)]
struct Intent {
    #[serde(flatten)]
    facts: Facts,
    latest_charge: Option<Balance>,
}

#[derive(Deserialize)]
struct Charge {
    #[serde(flatten)]
    facts: Facts,
    #[serde(flatten)]
    balance: Balance,
}

#[derive(Default, Deserialize)]
struct Balance {
    amount_captured: u64,
    amount_refunded: u64,
    disputed: bool,
}

fn look_up(call: &Call, params: Params) -> Result<Payment> {
    let stripe = Stripe::new(call, params.account)?;
    let id = PaymentId::one_of(params.payment_intent.as_deref(), params.charge.as_deref())?;
    let request = stripe.get(id.collection(), id.as_str());
    let (facts, balance) = match id {
        PaymentId::Intent(_) => {
            let intent: Intent = stripe.fetch(request.query("expand[]", "latest_charge"))?;
            (intent.facts, intent.latest_charge.unwrap_or_default())
        }
        PaymentId::Charge(_) => {
            let charge: Charge = stripe.fetch(request)?;
            (charge.facts, charge.balance)
        }
    };
    Ok(Payment {
        facts,
        amount_refunded: balance.amount_refunded,
        amount_refundable: balance.amount_captured.saturating_sub(balance.amount_refunded),
        disputed: balance.disputed,
    })
}
