//! What every notice starts as.

use actiond_config::notify::Route;
use actiond_core::units::Timestamp;
use actiond_store::outbox::Notice;
use serde_json::Value;

/// The topic of a notice that redraws a proposal's Slack cards.
pub const CARD_UPDATE: &str = "card_update";

/// A notice that is about nothing yet.
pub fn notice(route: &Route, topic: &str, at: Timestamp) -> Notice {
    Notice {
        id: uuid::Uuid::now_v7().to_string(),
        route: route.name.clone(),
        recipient: String::new(),
        cause: String::new(),
        topic: topic.into(),
        proposal_id: None,
        facts: Value::Null,
        happened_at: at,
        attempts: 0,
        due_at: at,
        error: None,
    }
}
