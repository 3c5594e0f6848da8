//! A stand-in for a payment API, shaped like Stripe's. No money moves. Every `pi_` or `ch_` id is a
//! payment of $500.00.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use actiond_core::text::Inert;
use actiond_server::LineQueue;
use anyhow::Context;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

const PAID: u64 = 50_000;

/// A refund must not wait for someone to read standard output.
pub static OUTPUT: LineQueue = LineQueue::new();

type Reply = (StatusCode, Json<Value>);

#[derive(Clone, Default)]
pub struct Payments {
    /// Every refund request that arrived, whether or not it was honoured.
    requests: Arc<Mutex<Vec<Refund>>>,
    by_hand: Arc<Mutex<HashMap<String, u64>>>,
    chatty: bool,
}

struct Refund {
    payment: String,
    amount: u64,
    key: Option<String>,
    reply: Reply,
}

impl Payments {
    /// With `chatty`, each refund is printed.
    pub async fn start(address: SocketAddr, chatty: bool) -> anyhow::Result<(Self, SocketAddr)> {
        let listener =
            tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let payments = Self { chatty, ..Self::default() };
        let address = listener.local_addr()?;
        let routes = (Router::new().route("/v1/refunds", post(refund)))
            .route("/v1/charges/{id}", get(payment))
            .route("/v1/payment_intents/{id}", get(payment));
        tokio::spawn(
            axum::serve(listener, routes.with_state(payments.clone()).merge(super::services::routes())).into_future(),
        );
        Ok((payments, address))
    }

    /// As someone would in the provider's dashboard, with no request from the gate.
    pub fn refund_by_hand(&self, payment: &str, amount: u64) {
        *self.by_hand.lock().entry(payment.into()).or_default() += amount;
    }

    /// A replayed request has the id of the first, and so counts once.
    fn refunded(&self, payment: &str, requests: &[Refund]) -> u64 {
        let honoured = requests.iter().filter(|earlier| earlier.payment == payment && earlier.reply.0.is_success());
        let refunds: HashMap<_, _> =
            honoured.map(|earlier| (earlier.reply.1["id"].to_string(), earlier.amount)).collect();
        refunds.values().chain(self.by_hand.lock().get(payment)).sum()
    }

    /// The amount of each refund request that arrived for a payment.
    pub fn asked_for(&self, payment: &str) -> Vec<u64> {
        self.requests.lock().iter().filter(|refund| refund.payment == payment).map(|refund| refund.amount).collect()
    }
}

fn error(status: StatusCode, message: &str) -> Reply {
    (status, Json(json!({ "error": { "type": "invalid_request_error", "message": message } })))
}

fn unauthorised(headers: &HeaderMap) -> Option<Reply> {
    let known = headers.get("authorization").is_some_and(|key| key.as_bytes().starts_with(b"Bearer sk_test_"));
    (!known).then(|| error(StatusCode::UNAUTHORIZED, "The stand-in takes any key that starts with sk_test_"))
}

async fn payment(State(payments): State<Payments>, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let charge = json!({
        "amount_refunded": payments.refunded(&id, &payments.requests.lock()),
        "billing_details": { "email": "buyer@example.com" },
    });
    let mut payment = if id.starts_with("pi_") { json!({ "latest_charge": charge }) } else { charge };
    payment["id"] = id.into();
    payment["amount"] = PAID.into();
    payment["currency"] = "usd".into();
    payment["customer"] = "cus_StandIn".into();
    payment["status"] = "succeeded".into();
    unauthorised(&headers).unwrap_or((StatusCode::OK, Json(payment)))
}

async fn refund(
    State(payments): State<Payments>,
    headers: HeaderMap,
    Form(form): Form<HashMap<String, String>>,
) -> Reply {
    let payment = form.get("payment_intent").or(form.get("charge")).cloned().unwrap_or_default();
    let amount = form.get("amount").and_then(|amount| amount.parse().ok()).unwrap_or(PAID);
    let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok()).map(String::from);
    let mut requests = payments.requests.lock();
    let refunded = payments.refunded(&payment, &requests);
    let replay =
        requests.iter().find(|earlier| key.is_some() && earlier.key == key).map(|earlier| earlier.reply.clone());
    let reply = unauthorised(&headers).or(replay).unwrap_or_else(|| {
        if amount > PAID.saturating_sub(refunded) {
            return error(StatusCode::BAD_REQUEST, "The refund is more than what is left of the payment");
        }
        let id = format!("re_{}", requests.len() + 1);
        if payments.chatty {
            OUTPUT.push(format!("stand-in: refund {id}, {amount} cents on {}\n", Inert(&payment)).as_bytes());
        }
        (StatusCode::OK, Json(json!({ "id": id, "amount": amount, "currency": "usd", "status": "succeeded" })))
    });
    requests.push(Refund { payment, amount, key, reply: reply.clone() });
    reply
}
