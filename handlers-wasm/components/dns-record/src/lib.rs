//! `dns.record.update`: looks a Cloudflare record up, then updates it or creates it, never both.

mod cloudflare;

use std::collections::BTreeMap;

use actiond_sdk::{Call, Failure, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use cloudflare::{Record, Zone};

actiond_sdk::handler!(set_record);

#[derive(Deserialize)]
struct Settings {
    /// Zone ids by name.
    zones: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Params {
    zone: String,
    name: String,
    #[serde(rename = "type")]
    kind: String,
    content: String,
    ttl: u32,
    proxied: Option<bool>,
    replaces: Option<String>,
}

fn set_record(call: &Call, params: Params) -> Result<Value> {
    let settings: Settings = call.settings()?;
    let id = settings.zones.get(&params.zone).ok_or_else(|| {
        Failure::Invalid(format!("{} is not one of the zones in the manifest's settings", params.zone))
    })?;
    let zone = Zone { api: call.upstream("cloudflare")?, id };

    let records = zone.find(&params.name, &params.kind)?;
    Ok(match params.choose(&records)? {
        Some(record) if params.already_hold_for(record) => {
            json!({ "change": "none", "record_id": record.id })
        }
        Some(record) => {
            let updated = zone.update(&record.id, &params.fields())?;
            let previous = json!({ "content": record.content, "ttl": record.ttl, "proxied": record.proxied });
            json!({ "change": "updated", "record_id": updated.id, "previous": previous })
        }
        None => json!({ "change": "created", "record_id": zone.create(&params.fields())?.id }),
    })
}

impl Params {
    /// The record that is meant, or `None` if it has to be created.
    fn choose<'a>(&self, records: &'a [Record]) -> Result<Option<&'a Record>> {
        let Self { name, kind, .. } = self;
        match (&self.replaces, records) {
            (None, []) => Ok(None),
            (None, [only]) => Ok(Some(only)),
            (None, several) => Err(Failure::Invalid(format!(
                "{name} has {} {kind} records; give the current content of one as `replaces`; {}",
                several.len(),
                list(several)
            ))),
            (Some(old), _) => records
                .iter()
                .find(|record| self.reads_alike(&record.content, old))
                .or_else(|| records.iter().find(|record| self.already_hold_for(record)))
                .map(Some)
                .ok_or_else(|| Failure::Invalid(format!("no {kind} record of {name} holds {old}; {}", list(records)))),
        }
    }

    /// Cloudflare quotes a TXT value, and splits a long one into several strings. The manifest compares in the same way.
    fn reads_alike(&self, one: &str, other: &str) -> bool {
        let plain = |text: &str| text.replace("\" \"", "").replace('"', "");
        one == other || (self.kind == "TXT" && plain(one) == plain(other))
    }

    fn already_hold_for(&self, record: &Record) -> bool {
        self.reads_alike(&record.content, &self.content)
            && record.ttl == self.ttl
            && self.proxied.is_none_or(|proxied| proxied == record.proxied)
    }

    fn fields(&self) -> Value {
        let mut fields = json!({ "name": self.name, "type": self.kind, "content": self.content, "ttl": self.ttl });
        if let Some(proxied) = self.proxied {
            fields["proxied"] = proxied.into();
        }
        fields
    }
}

fn list(records: &[Record]) -> String {
    let contents: Vec<_> = records.iter().map(|record| record.content.as_str()).collect();
    if contents.is_empty() { "it has none".into() } else { format!("it has: {}", contents.join(" | ")) }
}
