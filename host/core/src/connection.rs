//! A person's own account at an upstream, connected through OAuth. The gate stores its tokens, and cannot open them.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::keys::SigningKey;
use crate::people::{folded, passes_for_another_name};
use crate::units::Timestamp;

/// The executors' secret that seals the tokens.
pub const CONNECTION_KEY: &str = "connection_key";
/// How long one executor has to refresh a connection before another may.
pub const REFRESH_LOCK: Duration = Duration::from_secs(45);

#[derive(Clone, Debug)]
pub struct Connection {
    /// It is random, and new each time that the person connects.
    pub id: String,
    /// As [`owner`] gives it.
    pub user: String,
    pub upstream: String,
    /// Of the settings that it was made under.
    pub terms: Digest,
    pub connected_at: Timestamp,
    /// The provider has refused to refresh it.
    pub has_lapsed: bool,
}

/// The name under which a person's connections are kept. `None` for one that would pass for someone else's.
pub fn owner(name: &str) -> Option<String> {
    (!passes_for_another_name(name)).then(|| folded(name))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedTokens {
    pub version: i64,
    /// An executor has begun to refresh this version, and has not said how that went.
    pub was_locked: bool,
    pub sealed: String,
}

/// What an executor asks of the gate about one connection. It learns the id only from work that it is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionRequest {
    pub id: String,
    pub step: RefreshStep,
}

/// Each but the first does nothing unless the connection is still at `version`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefreshStep {
    Read,
    Lock { version: i64 },
    Unlock { version: i64 },
    Save { version: i64, sealed: String },
    Lapse { version: i64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionAnswer {
    /// Whether the step changed anything.
    pub is_done: bool,
    /// As they were before the step. `None` if the connection has ended, lapsed or been replaced.
    pub tokens: Option<SealedTokens>,
}

/// All that a seal binds, so that tokens open for no other person, upstream or provider.
#[derive(Clone, Serialize)]
pub struct Binding {
    pub id: String,
    pub user: String,
    pub upstream: String,
    pub token_url: String,
}

/// Held by executors alone. It has a key on each line: the first seals, and all open.
#[derive(Clone)]
pub struct ConnectionKey(SigningKey);

impl ConnectionKey {
    pub fn parse(text: &str) -> Option<Self> {
        SigningKey::parse(text).map(Self)
    }

    pub fn seal(&self, binding: &Binding, tokens: &impl Serialize) -> Option<String> {
        self.0.seal(&binding.purpose(), tokens)
    }

    pub fn open<T: DeserializeOwned>(&self, binding: &Binding, sealed: &str) -> Option<T> {
        self.0.open(&binding.purpose(), sealed)
    }
}

impl Binding {
    fn purpose(&self) -> String {
        Digest::of_json(&("actiond.connection.1", self)).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_open_only_with_the_key_and_for_all_that_they_were_sealed_for() {
        let key = |lines: &[&str]| {
            ConnectionKey::parse(&lines.iter().map(|it| it.repeat(32) + "\n").collect::<String>()).unwrap()
        };
        let binding =
            Binding { id: "1".into(), user: "ana".into(), upstream: "git".into(), token_url: "https://a.test".into() };
        let sealed = key(&["07"]).seal(&binding, &"token").unwrap();
        assert_eq!(key(&["08", "07"]).open(&binding, &sealed), Some("token".to_owned()));
        assert_eq!(key(&["08"]).open::<String>(&binding, &sealed), None);
        for other in [
            Binding { id: "2".into(), ..binding.clone() },
            Binding { user: "bo".into(), ..binding.clone() },
            Binding { upstream: "mail".into(), ..binding.clone() },
            Binding { token_url: "https://b.test".into(), ..binding.clone() },
        ] {
            assert_eq!(key(&["07"]).open::<String>(&other, &sealed), None);
        }
    }

    #[test]
    fn a_name_that_folds_into_anothers_owns_nothing() {
        assert_eq!(owner("Kate").as_deref(), Some("kate"));
        assert_eq!(owner("\u{212a}ate"), None);
    }
}
