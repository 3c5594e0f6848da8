//! A login to the inbox. It is stored signed, so one that is written into the store admits nobody.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::keys::{SigningKey, VerifyingKey};
use crate::people::{People, Person, Reviewer};
use crate::units::Timestamp;

#[derive(Serialize, Deserialize)]
pub struct Login {
    person: Person,
    expires_at: Timestamp,
    signature: String,
}

impl Login {
    /// `cookie` is the hash of the secret that the browser holds.
    pub fn new(person: Person, cookie: Digest, expires_at: Timestamp, people: &People, key: &SigningKey) -> Self {
        let unsigned = Self { person, expires_at, signature: String::new() };
        Self { signature: key.sign(&unsigned.statement(cookie, people)), ..unsigned }
    }

    /// Who is logged in, if the login is genuine and still holds.
    pub fn verify(&self, cookie: Digest, people: &People, key: &VerifyingKey, now: Timestamp) -> Option<Reviewer> {
        let holds = now < self.expires_at && key.has_signed(&self.statement(cookie, people), &self.signature);
        people.reviewer(&self.person).filter(|_| holds)
    }

    fn statement(&self, cookie: Digest, people: &People) -> Value {
        let by = people.admitted_by(&self.person.name, self.person.sso_groups.is_some());
        json!({ "v": "actiond.login.1", "cookie": cookie, "person": self.person, "by": by, "expires_at": self.expires_at })
    }
}
