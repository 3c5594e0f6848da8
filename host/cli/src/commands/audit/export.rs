//! The chain as JSON Lines: `{"entry", "content", "hash"}` for each link, then a checkpoint.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use actiond_core::audit::{Checkpoint, Entry};
use actiond_core::digest::Digest;
use actiond_core::json;
use actiond_core::units::Timestamp;
use actiond_store::audit::Link;
use actiond_store::verify::Verifier;
use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::global::Global;
use crate::terminal;

pub enum Line {
    Link(Link),
    Checkpoint(Checkpoint),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written<'a> {
    #[serde(borrow)]
    entry: &'a RawValue,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    hash: String,
}

/// A broken chain is written out too, since it is evidence, but it is not signed.
pub fn write(global: &Global, after: i64) -> anyhow::Result<()> {
    let mut store = crate::store::inspect(global)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    let head = store.audit_head()?;
    let last = head.map_or(0, |head| head.seq);
    ensure!(after <= last, "the chain ends at entry {last}, before --after {after}; was it cut off, or restored?");
    let mut verifier = Verifier::new(after, []);
    let mut soundness = Ok(());
    store.walk(after, |link| {
        if soundness.is_ok() {
            soundness = verifier.pass(&link).map(drop);
        }
        let content = link.content.as_deref().unwrap_or("null");
        let hash = serde_json::json!(link.hash);
        let line = format!(r#"{{"entry":{},"content":{content},"hash":{hash}}}"#, link.entry);
        writeln!(out, "{}", terminal::inert_json(&line)).context("the export is incomplete")
    })?;
    out.flush()?;
    soundness.and_then(|()| verifier.finish())?;
    match (head, global.secrets()?.for_gate().signing_key()) {
        (Some(head), Ok(key)) => writeln!(out, "{}", serde_json::json!(Checkpoint::of(head, Timestamp::now(), &key)))?,
        (Some(_), Err(error)) => note!("warning: the export has no checkpoint, since {error}"),
        (None, _) => {}
    }
    Ok(out.flush()?)
}

pub fn read(path: &Path, mut visit: impl FnMut(Line) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut count = 0;
    for (number, text) in (1..).zip(BufReader::new(decoded).lines()) {
        let foreign = || format!("{}:{number} is not a line that `actiond audit export` writes", path.display());
        let text = text.with_context(foreign)?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            visit(parse(text).with_context(foreign)?)?;
            count += 1;
        }
    }
    ensure!(count > 0, "{} is empty", path.display());
    Ok(())
}

fn parse(text: &str) -> Option<Line> {
    let Ok(Written { entry, content, hash }) = serde_json::from_str(text) else {
        return serde_json::from_str(text).ok().map(Line::Checkpoint);
    };
    let Entry { seq, content_sha256, .. } = serde_json::from_str(entry.get()).ok()?;
    let entry = as_hashed(entry, hash.parse().ok());
    let content = content.map(|it| as_hashed(it, content_sha256));
    Some(Line::Link(Link { seq, entry, content, hash }))
}

/// The same JSON may be spelt otherwise, as it is after a log shipper or `jq`. Strict parsing refuses
/// repeated keys, which two readers could take differently.
fn as_hashed(value: &RawValue, hash: Option<Digest>) -> String {
    let text = value.get();
    let respelt = (hash != Some(Digest::of(text))).then(|| json::parse(text.as_bytes(), json::MAX_DEPTH).ok());
    respelt.flatten().map_or_else(|| text.into(), |value| json::canonical(&value))
}
