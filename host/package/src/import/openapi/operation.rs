//! One operation of a description, and what it seems to do.

use actiond_core::manifest::Effect;
use actiond_core::text::excerpt;

use crate::import::documents::Node;
use crate::import::draft::Entry;
use crate::import::error::Skip;
use crate::import::names::{brief, in_words, sentence, snake_case};
use crate::import::secrets::Secrecy;
use crate::import::shape::Shape;

const METHODS: [&str; 8] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"];
/// A GET whose path ends in one of these does more than read.
const VERBS: [&str; 10] =
    ["exec", "execute", "attach", "portforward", "port_forward", "delete", "remove", "revoke", "uninstall", "logout"];
/// An answer that has one of these near its top is there to give the secret.
const PLAIN_SECRETS: [&str; 11] = [
    "password",
    "secret",
    "token",
    "api_key",
    "private_key",
    "secret_key",
    "client_secret",
    "auth_token",
    "access_token",
    "refresh_token",
    "credentials",
];

pub(super) const REFUSED_WITH_OK: &str = "response.json.?ok.orValue(true) == false";

pub(super) struct Operation<'a> {
    pub method: &'static str,
    pub path: &'a str,
    pub id: String,
    /// The path's own table, which holds what its operations share.
    pub item: Node<'a>,
    pub node: Node<'a>,
    /// Why it cannot be read, if a reference to it is broken.
    pub fault: Option<Skip>,
}

impl<'a> Operation<'a> {
    pub fn all(root: Node<'a>) -> Vec<Self> {
        let paths = root.get("paths");
        let mut operations = Vec::new();
        for (path, item) in paths.resolved().unwrap_or(paths).entries().filter(|(path, _)| !path.starts_with("x-")) {
            match item.resolved() {
                Ok(item) => {
                    let methods = METHODS.into_iter().map(|method| (method, item.get(&method.to_ascii_lowercase())));
                    let present = methods.filter(|(_, node)| node.value.is_object());
                    operations.extend(present.map(|(method, node)| Self::new(method, path, item, node)));
                }
                // Its methods are not known, so it is listed once with its reason.
                Err(_) => operations.push(Self::new("GET", path, item, item)),
            }
        }
        operations
    }

    fn new(method: &'static str, path: &'a str, item: Node<'a>, node: Node<'a>) -> Self {
        let resolved = node.resolved();
        let node = *resolved.as_ref().unwrap_or(&node);
        let id = node.text("operationId").filter(|id| !snake_case(id).is_empty());
        let id = id.map_or_else(|| format!("{} {path}", method.to_ascii_lowercase()), String::from);
        Self { method, path, id, item, node, fault: resolved.err() }
    }

    pub fn request(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub fn entry(&self, action: String) -> Entry {
        let is_read = self.has_read_method() && !self.acts();
        let caution = if self.acts() {
            Some("its method is a read's, but it seems to act")
        } else {
            (is_read && self.returns_secrets()).then_some("it seems to return secrets")
        };
        Entry {
            action,
            id: excerpt(&self.id, 300).into(),
            request: excerpt(&self.request(), 300).into(),
            summary: self.summary(),
            effect: if is_read { Effect::Read } else { Effect::Irreversible },
            caution,
        }
    }

    pub fn has_read_method(&self) -> bool {
        matches!(self.method, "GET" | "HEAD")
    }

    /// Whether it is a GET or HEAD that proxies, executes, attaches, forwards a port or the like.
    pub fn acts(&self) -> bool {
        let fixed: Vec<_> = self.path.split(['/', '.', ':']).filter(|it| !it.contains('{')).map(snake_case).collect();
        let last = fixed.iter().rfind(|word| !["", "json"].contains(&word.as_str()));
        let is_verb = last.is_some_and(|word| VERBS.contains(&word.as_str()));
        self.has_read_method() && (is_verb || fixed.iter().any(|word| word == "proxy"))
    }

    fn returns_secrets(&self) -> bool {
        let secrecy = Secrecy::of_path(self.path);
        let answer = self.answer();
        let secrets = secrecy.near_top_of(&answer);
        if secrecy.is_about_secrets {
            let is_described = !answer.possible_fields().is_empty() || !answer.items().possible_fields().is_empty();
            return !secrets.is_empty() || !is_described;
        }
        let is_wrapped = (1..=3).contains(&answer.fields().len());
        let is_near = |path: &&Vec<&str>| path.len() == 1 || (is_wrapped && path.len() == 2);
        secrets
            .iter()
            .filter(is_near)
            .filter_map(|path| path.last())
            .any(|it| PLAIN_SECRETS.contains(&&*snake_case(it)))
    }

    fn summary(&self) -> String {
        let stated = ["summary", "description"].into_iter().filter_map(|key| self.node.text(key)).map(sentence);
        stated.chain([in_words(&self.id)]).find(|text| !text.is_empty()).unwrap_or_else(|| self.method.into())
    }

    /// For agents: its summary, and the start of its longer description.
    pub fn description(&self) -> String {
        let summary = self.summary();
        let long = self.node.text("description").unwrap_or_default().replace("<p>", "").replace("</p>", "");
        match brief(&long, 300) {
            long if long.is_empty() => summary,
            long if long.to_lowercase().starts_with(&summary.to_lowercase()) => long,
            long => format!("{summary}. {long}"),
        }
    }

    /// Each answer that means success.
    fn successes(&self) -> impl Iterator<Item = (&'a str, Node<'a>)> {
        let successes = self.node.get("responses").entries().filter(|(status, _)| status.starts_with('2'));
        successes.filter_map(|(status, response)| Some((status, response.resolved().ok()?)))
    }

    /// Some APIs answer 200 to everything, and refuse with `"ok": false`.
    pub fn says_ok(&self) -> bool {
        let answer = self.answer();
        answer.required().contains("ok")
            && answer.fields().get("ok").is_some_and(|it| Shape::or_anything(it).may_be("boolean"))
    }

    pub fn may_answer(&self, wanted: &str) -> bool {
        self.successes().any(|(status, _)| status == wanted)
    }

    /// The schema of each JSON answer that means success.
    pub fn answers(&self) -> Vec<Shape<'a>> {
        let schema = |(_, response): (&str, Node<'a>)| {
            let json = response.get("content").entries().find(|(kind, _)| kind.contains("json") || *kind == "*/*");
            Some(json.map_or(response, |(_, media)| media).get("schema")).filter(|schema| schema.value.is_object())
        };
        self.successes().filter_map(schema).map(|schema| Shape::or_anything(&[schema])).collect()
    }

    pub fn answer(&self) -> Shape<'a> {
        self.answers().into_iter().next().unwrap_or_default()
    }
}
