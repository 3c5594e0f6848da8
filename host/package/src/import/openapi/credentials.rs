//! How a description says that callers sign in. No agent is offered a credential as a parameter.

use serde_json::{Value, json};

use super::operation::Operation;
use super::parameters::{Location, Parameter, declared};
use crate::import::documents::Node;
use crate::import::names::snake_case;

const USUAL_NAMES: [&str; 8] =
    ["authorization", "access_token", "api_key", "apikey", "x_api_key", "x_auth_token", "api_token", "private_token"];

const MOST_SCHEMES: usize = 100;

pub(super) fn is_usual_credential(name: &str) -> bool {
    USUAL_NAMES.contains(&snake_case(name).as_str())
}

fn essentials(scheme: Node) -> Value {
    let kept = ["type", "scheme", "in", "name"]
        .into_iter()
        .filter_map(|key| Some((key, format!("{:.200}", scheme.text(key)?))));
    kept.collect()
}

pub(super) struct Credentials {
    /// The description's security schemes.
    schemes: Vec<Value>,
    /// Most operations take a `token`, so that is how callers sign in.
    takes_token: bool,
}

impl Credentials {
    pub fn of(root: Node, operations: &[Operation]) -> Self {
        let tables = [root.get("securityDefinitions"), root.get("components").get("securitySchemes")];
        let schemes = tables.into_iter().flat_map(Node::entries).filter_map(|(_, scheme)| scheme.resolved().ok());
        let has_token = |it: &&Operation| {
            declared(it).is_ok_and(|all| all.iter().any(|it| it.name == "token" && it.location != Location::Path))
        };
        Self {
            schemes: schemes.take(MOST_SCHEMES).map(essentials).collect(),
            takes_token: 2 * operations.iter().filter(has_token).count() > operations.len(),
        }
    }

    pub fn is_parameter(&self, parameter: &Parameter) -> bool {
        let is_scheme = |scheme: &Value| {
            scheme["in"] == parameter.node.value["in"]
                && scheme["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(parameter.name))
        };
        let is_token_header = parameter.location == Location::Header && snake_case(parameter.name) == "token";
        let is_usual = is_usual_credential(parameter.name) || is_token_header;
        parameter.location != Location::Path
            && (is_usual || self.schemes.iter().any(is_scheme) || self.is_field(parameter.name))
    }

    /// For a field of a body.
    pub fn is_field(&self, name: &str) -> bool {
        self.takes_token && name == "token"
    }

    pub fn auth(&self, upstream: &str) -> Option<Value> {
        let secret = format!("{upstream}_token");
        let ranked = |scheme: &Value| {
            let text = |key: &str| scheme[key].as_str().unwrap_or_default().to_ascii_lowercase();
            let bearer = || json!({ "kind": "bearer", "secret": secret });
            Some(match (text("type").as_str(), text("scheme").as_str(), text("in").as_str()) {
                ("http", "bearer", _) => (0, bearer()),
                ("apikey", _, "header") if text("name") == "authorization" => (0, bearer()),
                ("apikey", _, "header") => {
                    (1, json!({ "kind": "header", "name": scheme["name"].as_str()?, "secret": secret }))
                }
                ("oauth2" | "openidconnect", ..) => (2, bearer()),
                ("apikey", _, "query") => {
                    (3, json!({ "kind": "query", "name": scheme["name"].as_str()?, "secret": secret }))
                }
                ("basic", ..) | ("http", "basic", _) => {
                    (4, json!({ "kind": "basic", "username_secret": format!("{upstream}_user"), "secret": secret }))
                }
                _ => return None,
            })
        };
        self.schemes.iter().filter_map(ranked).min_by_key(|(rank, _)| *rank).map(|(_, auth)| auth)
    }
}
