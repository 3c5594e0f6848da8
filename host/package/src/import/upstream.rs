//! The upstream that imported actions use: the one in the settings, or a new one.

use std::collections::BTreeMap;
use std::path::Path;

use actiond_config::edit;
use actiond_config::settings::Settings;
use actiond_core::address::{check_url, is_loopback, literal};
use actiond_core::source::Source;
use actiond_core::text::is_name;
use actiond_core::upstream::{Protocol, Upstream};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Table};
use url::Url;

use super::error::ImportError;
use super::toml_text::inline;
use crate::error::Result;

const LONGEST_NAME: usize = 40;

pub struct ChosenUpstream {
    pub name: String,
    pub upstream: Upstream,
    /// Its table, if the settings do not have it yet.
    new: Option<Table>,
}

impl ChosenUpstream {
    /// The settings' own, if there is one of this name.
    pub fn existing(settings: &Settings, name: &str, url: Option<&Url>, protocol: Protocol) -> Result<Option<Self>> {
        if !is_name(name) || name.len() > LONGEST_NAME {
            return Err(ImportError::BadName(name.into()).into());
        }
        let Some(upstream) = settings.upstreams.get(name) else { return Ok(None) };
        if url.is_some_and(|url| url.as_str().trim_end_matches('/') != upstream.base_url()) {
            return Err(ImportError::OtherUrl { name: name.into(), url: upstream.base_url().into() }.into());
        }
        if upstream.protocol != protocol {
            let has = if protocol == Protocol::Mcp { "lacks" } else { "has" };
            return Err(ImportError::OtherProtocol { name: name.into(), has }.into());
        }
        Ok(Some(Self { name: name.into(), upstream: upstream.clone(), new: None }))
    }

    /// For a URL that the operator gave. `auth` is as the settings write it.
    pub fn at(name: &str, url: &Url, auth: Option<Value>, protocol: Protocol) -> Result<Self> {
        let keys = [
            ("url", Some(json!(url))),
            ("protocol", (protocol == Protocol::Mcp).then(|| json!("mcp"))),
            ("auth", auth),
            (
                "allow_private",
                (check_url(url, false).is_err() && url.scheme() == "https" && literal(url).is_some())
                    .then_some(json!(true)),
            ),
        ];
        let table: Table = keys.into_iter().filter_map(|(key, value)| Some((key, inline(&value?)))).collect();
        let source = Source::new("the new upstream", &written(name, &table))?;
        let mut parsed: BTreeMap<String, BTreeMap<String, Upstream>> = source.parse()?;
        let upstream = parsed.remove("upstreams").and_then(|mut all| all.remove(name));
        let upstream = upstream.ok_or_else(|| ImportError::BadName(name.into()))?;
        upstream.check(&source, name)?;
        Ok(Self { name: name.into(), upstream, new: Some(table) })
    }

    /// For a URL that only the description gave. It must be public, and must not be handed a secret that is there already.
    pub fn described(name: &str, url: &Url, auth: Option<Value>, has_secret: impl Fn(&str) -> bool) -> Result<Self> {
        if is_loopback(url) || check_url(url, false).is_err() {
            return Err(
                ImportError::NeedsUrl(format!("the description names {url}, which is no public https URL")).into()
            );
        }
        let chosen = Self::at(name, url, auth, Protocol::Http)?;
        if let Some(secret) = chosen.upstream.secrets().find(|secret| has_secret(secret)) {
            return Err(
                ImportError::NeedsUrl(format!("the description would have the secret {secret} sent to {url}")).into()
            );
        }
        Ok(chosen)
    }

    /// What the settings would gain.
    pub fn addition(&self) -> Option<String> {
        self.new.as_ref().map(|table| written(&self.name, table))
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        let Some(mut table) = self.new.clone() else { return Ok(()) };
        table.decor_mut().set_prefix("\n");
        edit::settings(file, |settings, document| {
            if !settings.upstreams.contains_key(&self.name) {
                edit::insert_table(document, "upstreams", &self.name, table);
            }
            Ok(())
        })
    }
}

fn written(name: &str, table: &Table) -> String {
    let mut document = DocumentMut::new();
    edit::insert_table(&mut document, "upstreams", name, table.clone());
    document.to_string()
}
