//! Which server each operation belongs to. A description never chooses where a request goes.

use std::collections::BTreeMap;

use actiond_core::text::excerpt;
use actiond_core::upstream::Upstream;

use super::operation::Operation;
use crate::import::documents::Node;
use crate::import::error::Skip;

/// The description's server that the upstream stands for.
pub(super) struct Home {
    server: String,
    /// The description's base path, where that names no host and the upstream's URL has no path of its own.
    pub prefix: String,
}

impl Home {
    pub fn of(root: Node, operations: &[Operation], upstream: &Upstream) -> Self {
        let mut named = operations.iter().flat_map(|operation| servers_of(root, operation));
        let server = named.find(|server| server == upstream.base_url()).unwrap_or_else(|| main(root, operations));
        let is_relative = server.starts_with('/') && !server.starts_with("//") && upstream.url.path() == "/";
        Self { prefix: if is_relative { server.trim_end_matches('/').into() } else { String::new() }, server }
    }

    pub fn check(&self, root: Node, operation: &Operation) -> Result<(), Skip> {
        let servers = servers_of(root, operation);
        match servers.first() {
            Some(other) if !servers.contains(&self.server) => Err(Skip::OtherServer(excerpt(other, 200).into())),
            _ => Ok(()),
        }
    }
}

/// The description's first server, or else the one that most operations name.
pub(super) fn main(root: Node, operations: &[Operation]) -> String {
    let commonest = || {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for server in operations.iter().filter_map(|operation| servers_of(root, operation).into_iter().next()) {
            *counts.entry(server).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(server, _)| server)
    };
    listed(root).into_iter().next().or_else(commonest).unwrap_or_else(|| "/".into())
}

fn servers_of(root: Node, operation: &Operation) -> Vec<String> {
    [operation.node, operation.item, root].into_iter().map(listed).find(|it| !it.is_empty()).unwrap_or_default()
}

/// Each is a URL with no closing slash, or a path.
fn listed(node: Node) -> Vec<String> {
    let tidy = |url: &str| if url.len() > 1 { url.trim_end_matches('/').to_owned() } else { "/".into() };
    if node.has("swagger") {
        let base = node.text("basePath").unwrap_or("/");
        let schemes: Vec<_> = node.get("schemes").items().map(|scheme| scheme.value).collect();
        let scheme = if schemes == ["http"] { "http" } else { "https" };
        return vec![tidy(&node.text("host").map_or_else(|| base.into(), |host| format!("{scheme}://{host}{base}")))];
    }
    let filled = |server: Node| {
        let mut url = server.text("url")?.to_owned();
        for (name, variable) in server.get("variables").entries().take(20) {
            url = format!("{:.2000}", url.replacen(&format!("{{{name}}}"), variable.text("default")?, 1));
        }
        Some(tidy(&url))
    };
    node.get("servers").items().take(20).filter_map(filled).collect()
}
