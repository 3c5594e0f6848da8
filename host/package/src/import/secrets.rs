//! Guesses from their names which fields hold secrets. A wrong guess hides a value; the operator can edit it.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::names::snake_case;
use super::shape::Shape;

const SECRET_NOUNS: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "kubeconfig",
    "cvc",
    "cvv",
    "otp",
    "jwt",
    "pwd",
];
const KINDS_OF_KEY: [&str; 9] =
    ["api", "private", "secret", "access", "signing", "encryption", "master", "stream", "client"];
/// Tokens that only mark a place in a list, or tell a repeat.
const KINDS_OF_MARKER: [&str; 9] =
    ["page", "next", "previous", "continuation", "continue", "sync", "cursor", "idempotency", "pagination"];
/// Under a path about secrets, these hold the secret itself.
const CONTENTS: [&str; 7] = ["value", "data", "string_data", "encrypted_value", "plaintext", "sha1", "key"];
const DEEPEST: usize = 6;
const MOST_SHAPES: usize = 5000;

#[derive(Clone, Copy, PartialEq)]
enum Search {
    /// Every path is needed, since each is masked by itself.
    Sent,
    /// Fields are dropped by name, so a schema that stands in several places is searched once.
    Answer,
    NearTheTop,
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = snake_case(name);
    let words: Vec<_> = name.strip_suffix('s').unwrap_or(&name).split('_').collect();
    match words[..] {
        [.., kind, "key"] => KINDS_OF_KEY.contains(&kind),
        [.., noun, "value" | "hash" | "confirmation"] | [.., noun] => {
            SECRET_NOUNS.contains(&noun) && !words.iter().any(|word| KINDS_OF_MARKER.contains(word))
        }
        [] => false,
    }
}

/// What is known of the place where fields are found.
#[derive(Clone, Copy, Default)]
pub(super) struct Secrecy {
    /// The operation's own noun is a secret's, as in `/secrets/{name}`.
    pub is_about_secrets: bool,
}

impl Secrecy {
    pub fn of_path(path: &str) -> Self {
        let noun = path.rsplit('/').find(|segment| !segment.is_empty() && !segment.contains('{'));
        Self { is_about_secrets: noun.is_some_and(|noun| is_secret_name(noun.trim_end_matches(".json"))) }
    }

    pub fn is_secret(self, name: &str, shape: &Shape) -> bool {
        // Counts of a model's tokens are sometimes text.
        if name.ends_with("okens") && shape.may_be("string") {
            return false;
        }
        let is_free_table = || shape.may_be("object") && shape.possible_fields().is_empty();
        // Annotations can hold a copy of a secret, so no free table is trusted there.
        let is_contents =
            || self.is_about_secrets && (CONTENTS.contains(&snake_case(name).as_str()) || is_free_table());
        let can_hold_one = || {
            shape.possible_types().is_empty()
                || shape.may_be("string")
                || shape.items().may_be("string")
                || is_free_table()
        };
        (shape.get("format") == "password" || is_secret_name(name) || is_contents())
            && can_hold_one()
            && shape.get("enum").is_null()
    }

    /// The path to each secret inside a value, nearest first. Lists and unions are passed through.
    fn paths_in<'a>(self, shape: &Shape<'a>, search: Search) -> Vec<Vec<&'a str>> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut open = VecDeque::from([(Vec::new(), shape.clone())]);
        for _ in 0..MOST_SHAPES {
            let Some((path, shape)) = open.pop_front() else { break };
            let place = if search == Search::Sent { path.clone() } else { Vec::new() };
            if !seen.insert((shape.identity(), place)) {
                continue;
            }
            let branches = shape.unions().into_iter().flat_map(|(_, branches)| branches);
            let values = shape.each("additionalProperties");
            // No path names the values of a free table, so one that holds a secret is masked whole.
            if search == Search::Sent && !self.in_answer(&Shape::or_anything(&values)).is_empty() {
                found.push(path);
                continue;
            }
            for inner in
                branches.chain(shape.each("items")).chain(values.into_iter().filter(|_| search != Search::Sent))
            {
                open.push_front((path.clone(), Shape::or_anything(&[inner])));
            }
            let deepest = if search == Search::NearTheTop { 2 } else { DEEPEST };
            for (name, nodes) in shape.fields() {
                let field = Shape::or_anything(&nodes);
                if search == Search::Sent && field.is_set("readOnly") {
                    continue;
                }
                if self.is_secret(name, &field) {
                    found.push([&path[..], &[name]].concat());
                } else if path.len() + 1 < deepest && field.holds_schemas() {
                    open.push_back(([&path[..], &[name]].concat(), field));
                }
            }
        }
        found
    }

    /// The secrets in an answer, each by the shortest path to it.
    pub fn in_answer<'a>(self, shape: &Shape<'a>) -> Vec<Vec<&'a str>> {
        self.paths_in(shape, Search::Answer)
    }

    /// As [`Self::in_answer`], in its own fields and in theirs.
    pub fn near_top_of<'a>(self, shape: &Shape<'a>) -> Vec<Vec<&'a str>> {
        self.paths_in(shape, Search::NearTheTop)
    }

    /// What a manifest's `sensitive` says of one parameter.
    pub fn in_parameter(self, name: &str, shape: &Shape) -> BTreeSet<String> {
        if self.is_secret(name, shape) {
            return [name.to_owned()].into();
        }
        // A dot parts the steps, so a name that holds one is masked with its parent.
        let written = |path: Vec<&str>| {
            let steps = path.into_iter().take_while(|step| !step.contains('.') && !name.contains('.'));
            std::iter::once(name).chain(steps).collect::<Vec<_>>().join(".")
        };
        self.paths_in(shape, Search::Sent).into_iter().map(written).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_secrets_only_if_its_last_noun_is() {
        for name in ["password", "clientSecret", "X-Api-Key", "access_token", "private_key", "AccessKey", "secrets"] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["secret_name", "token_id", "PageToken", "next_page_token", "key", "public_key", "sort_key", ""] {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
