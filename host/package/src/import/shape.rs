//! One view of a schema that is spread over `$ref`s and `allOf`s.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::documents::Node;
use super::error::Skip;

const MOST_PARTS: usize = 200;
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

/// Schemas that all apply to one value. Where two state the same keyword, the outer one counts.
#[derive(Clone, Default)]
pub(super) struct Shape<'a> {
    parts: Vec<Node<'a>>,
}

/// For each field, the schemas that apply to it.
pub(super) type Fields<'a> = BTreeMap<&'a str, Vec<Node<'a>>>;

impl<'a> Shape<'a> {
    pub fn of(nodes: &[Node<'a>]) -> Result<Self, Skip> {
        let mut parts: Vec<Node> = Vec::new();
        let mut open: Vec<_> = nodes.iter().rev().copied().collect();
        while let Some(node) = open.pop() {
            if !node.value.is_object() || parts.iter().any(|part| part.identity() == node.identity()) {
                continue;
            }
            if parts.len() == MOST_PARTS {
                return Err(Skip::TooLarge);
            }
            parts.push(node);
            let inner: Vec<_> = node.referent()?.into_iter().chain(node.get("allOf").items()).collect();
            open.extend(inner.into_iter().rev());
        }
        Ok(Self { parts })
    }

    /// For what only informs a guess, such as an answer's schema: a broken schema says nothing.
    pub fn or_anything(nodes: &[Node<'a>]) -> Self {
        Self::of(nodes).unwrap_or_default()
    }

    pub fn each(&self, keyword: &str) -> Vec<Node<'a>> {
        self.parts.iter().filter(|part| part.has(keyword)).map(|part| part.get(keyword)).collect()
    }

    pub fn get(&self, keyword: &str) -> &'a Value {
        self.parts.iter().find(|part| part.has(keyword)).map_or(&Value::Null, |part| &part.value[keyword])
    }

    pub fn is_set(&self, keyword: &str) -> bool {
        self.parts.iter().any(|part| part.is_set(keyword))
    }

    /// Equal for two shapes that differ only in the words and references that lead to them.
    pub fn identity(&self) -> Vec<usize> {
        let only_leads = |key: &String| ["$ref", "allOf", "description", "title"].contains(&key.as_str());
        let says_more = |part: &&Node| part.value.as_object().is_some_and(|keys| !keys.keys().all(only_leads));
        self.parts.iter().filter(says_more).map(|part| part.identity()).collect()
    }

    /// The last step of its reference, such as `Pet`.
    pub fn name(&self) -> Option<&'a str> {
        self.get("$ref").as_str()?.rsplit('/').next()
    }

    pub fn fields(&self) -> Fields<'a> {
        let mut fields = Fields::new();
        for (name, node) in self.each("properties").into_iter().flat_map(Node::entries) {
            fields.entry(name).or_default().push(node);
        }
        fields
    }

    pub fn required(&self) -> BTreeSet<&'a str> {
        self.each("required").into_iter().flat_map(Node::items).filter_map(|name| name.value.as_str()).collect()
    }

    /// Each `oneOf` and `anyOf`, with its keyword.
    pub fn unions(&self) -> Vec<(&'static str, Vec<Node<'a>>)> {
        let lists = |keyword| self.each(keyword).into_iter().map(move |it| (keyword, it.items().collect::<Vec<_>>()));
        lists("oneOf").chain(lists("anyOf")).filter(|(_, branches)| !branches.is_empty()).collect()
    }

    /// Its own fields, and those of each branch of its unions.
    pub fn possible_fields(&self) -> Fields<'a> {
        let mut fields = self.fields();
        let mut seen = BTreeSet::new();
        let mut unions = self.unions();
        while let Some((_, branches)) = unions.pop() {
            for branch in branches.into_iter().filter(|branch| seen.insert(branch.identity())) {
                let branch = Self::or_anything(&[branch]);
                unions.extend(branch.unions());
                for (name, nodes) in branch.fields() {
                    fields.entry(name).or_insert(nodes);
                }
            }
        }
        fields
    }

    /// The JSON types that it states or implies. Empty if any will do.
    pub fn types(&self) -> BTreeSet<&'a str> {
        let stated = self.get("type");
        let stated = stated.as_array().map_or(std::slice::from_ref(stated), Vec::as_slice);
        let mut types: BTreeSet<_> = stated.iter().filter_map(Value::as_str).filter(|it| TYPES.contains(it)).collect();
        if self.get("format") == "int-or-string" {
            types.extend(["integer", "string"]);
        } else if self.is_file() {
            types.insert("string");
        } else if types.is_empty() && self.get("properties").is_object() {
            types.insert("object");
        } else if types.is_empty() && self.get("items").is_object() {
            types.insert("array");
        }
        types
    }

    /// As [`Self::types`], with those of a union's branches. `null` is left out.
    pub fn possible_types(&self) -> BTreeSet<&'a str> {
        let mut types = self.types();
        if types.is_empty() {
            let branches = self.unions().into_iter().flat_map(|(_, branches)| branches);
            types = branches.flat_map(|branch| Self::or_anything(&[branch]).types()).collect();
        }
        types.remove("null");
        types
    }

    pub fn may_be(&self, kind: &str) -> bool {
        self.possible_types().contains(kind)
    }

    pub fn holds_schemas(&self) -> bool {
        let holds = |keyword: &&str| self.get(keyword).is_object() || self.get(keyword).is_array();
        ["properties", "additionalProperties", "items", "oneOf", "anyOf"].iter().any(holds)
    }

    pub fn is_file(&self) -> bool {
        self.get("type") == "file" || self.get("format") == "binary" || self.get("contentEncoding") == "binary"
    }

    pub fn items(&self) -> Self {
        Self::or_anything(&self.each("items"))
    }
}
