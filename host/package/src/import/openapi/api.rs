//! A whole description: its operations, and what they share.

use std::collections::HashMap;

use serde_json::Value;
use url::Url;

use super::credentials::Credentials;
use super::operation::Operation;
use super::path::Neighbours;
use super::servers;
use crate::import::documents::{Documents, Node};
use crate::import::draft::Entry;
use crate::import::error::ImportError;
use crate::import::names::action_names;

pub struct Api<'a> {
    pub(super) root: Node<'a>,
    pub(super) operations: Vec<Operation<'a>>,
    /// Each path's GET, by its place among the operations.
    pub(super) reads: HashMap<&'a str, usize>,
    pub(super) neighbours: Neighbours,
    pub(super) credentials: Credentials,
    /// One for each operation.
    pub entries: Vec<Entry>,
}

impl<'a> Api<'a> {
    /// Each action is named `prefix.…`. `source` names the description in errors.
    pub fn read(documents: &'a Documents, source: &str, prefix: &str) -> Result<Self, ImportError> {
        let root = documents.root();
        let version = ["openapi", "swagger"].into_iter().map(|key| root.get(key).value).find(|it| !it.is_null());
        let version = version.ok_or_else(|| ImportError::NotADescription(source.into()))?.to_string();
        if !version.trim_matches('"').starts_with(['2', '3']) {
            return Err(ImportError::Version(format!("{version:.20}")));
        }
        let operations = Operation::all(root);
        let ids: Vec<_> = operations.iter().map(|it| (it.id.as_str(), it.request())).collect();
        let entries = operations.iter().zip(action_names(prefix, &ids)).map(|(it, action)| it.entry(action)).collect();
        let reads = operations.iter().enumerate().filter(|(_, it)| it.method == "GET").map(|(at, it)| (it.path, at));
        Ok(Self {
            root,
            entries,
            reads: reads.collect(),
            neighbours: Neighbours::of(&operations),
            credentials: Credentials::of(root, &operations),
            operations,
        })
    }

    /// Where the description says that the API is. `source` is where it was fetched from, if it was.
    pub fn url(&self, source: Option<&Url>) -> Option<Url> {
        let main = servers::main(self.root, &self.operations);
        Url::options().base_url(source).parse(&main).ok()
    }

    /// An `auth` table for the way of signing in that the description prefers.
    pub fn auth(&self, upstream: &str) -> Option<Value> {
        self.credentials.auth(upstream)
    }
}
