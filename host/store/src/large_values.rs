//! Keeps large values out of a proposal's record. Each is stored once, however often the record changes
//! and however many audit entries hold it. What is left is the outline, which is all that lists and sweeps read.

use std::collections::BTreeMap;

use actiond_core::digest::Digest;
use actiond_core::proposal::Proposal;
use actiond_core::text::excerpt;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::packing::{pack, unpack};
use crate::sql::{Row, Statement, statement};
use crate::{Result, corrupt};

/// A record of up to this many bytes is stored whole.
pub(crate) const SMALL_RECORD: usize = 4096;
const SMALL_VALUE: usize = 1024;
/// More than a row of the inbox shows, or a search reads.
const OUTLINE_CHARACTERS: usize = 401;

const PARTS: [&str; 15] = [
    "/intent/params",
    "/intent/target",
    "/summary",
    "/origin/reason",
    "/origin/evidence",
    "/flags",
    "/permits",
    "/proposed_params",
    "/result",
    "/facts/values",
    "/facts/drift/previous",
    "/facts/drift/first",
    "/origin/undoes/expected",
    "/undo/params",
    "/undo/expected",
];

/// For each part of a record, or each field of an entry's content, the digest of its value.
pub(crate) type References = BTreeMap<String, Digest>;

pub(crate) fn to_column(references: &References) -> Option<String> {
    (!references.is_empty()).then(|| json!(references).to_string())
}

pub(crate) fn from_column(text: Option<&str>) -> Result<References> {
    text.map_or(Ok(References::new()), |text| serde_json::from_str(text).map_err(corrupt))
}

/// A record as it is stored.
pub(crate) struct Split {
    pub outline: String,
    pub references: References,
    /// They store the values that are new.
    pub inserts: Vec<Statement>,
}

impl Split {
    pub fn whole(proposal: &Proposal) -> Result<Self> {
        let outline = serde_json::to_string(proposal).map_err(corrupt)?;
        Ok(Self { outline, references: References::new(), inserts: Vec::new() })
    }
}

/// `stored` are the values that the store has already. `unread` is the outline that the proposal came
/// from, if they were never put into it.
pub(crate) fn split_record(proposal: &Proposal, stored: &References, unread: Option<&Value>) -> Result<Split> {
    if stored.is_empty()
        && let whole = Split::whole(proposal)?
        && whole.outline.len() <= SMALL_RECORD
    {
        return Ok(whole);
    }
    let mut split = Split { outline: String::new(), references: References::new(), inserts: Vec::new() };
    let mut record = serde_json::to_value(proposal).map_err(corrupt)?;
    let of_attempts =
        (0..proposal.attempts.len()).flat_map(|at| ["calls", "logs"].map(|it| format!("/attempts/{at}/{it}")));
    for part in PARTS.map(String::from).into_iter().chain(of_attempts) {
        let Some(value) = record.pointer_mut(&part) else { continue };
        let is_still_a_stand_in = unread.is_some_and(|outline| outline.pointer(&part) == Some(value));
        if let Some(digest) = stored.get(&part).filter(|_| is_still_a_stand_in) {
            split.references.insert(part, *digest);
            continue;
        }
        let text = value.to_string();
        if text.len() <= SMALL_VALUE {
            continue;
        }
        let digest = Digest::of(&text);
        if !stored.values().chain(split.references.values()).any(|known| *known == digest) {
            let insert = "INSERT INTO large_values VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            split.inserts.push(statement!(insert, &proposal.id, digest, pack(&text)?));
        }
        shorten(&part, value);
        split.references.insert(part, digest);
    }
    split.outline = record.to_string();
    Ok(split)
}

/// Leaves a stand-in of the same type, with as much as the lifecycle and the lists read of it.
fn shorten(part: &str, value: &mut Value) {
    match value {
        Value::String(text) => *text = excerpt(text, OUTLINE_CHARACTERS).into(),
        Value::Array(calls) if part.ends_with("/calls") => {
            for call in calls {
                call["body"] = "".into();
            }
        }
        Value::Array(items) => items.truncate(usize::from(part == "/flags")),
        _ => *value = json!({}),
    }
}

/// Puts `null` in place of each field whose value is among `shared`.
pub(crate) fn split_content(content: String, shared: &References) -> Result<(String, References)> {
    let mut references = References::new();
    if shared.is_empty() {
        return Ok((content, references));
    }
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(&content).map_err(corrupt)?;
    for (name, value) in &mut fields {
        let digest = Digest::of(value.get());
        if shared.values().any(|known| *known == digest) {
            references.insert(name.clone(), digest);
            *value = RawValue::NULL;
        }
    }
    Ok((serde_json::to_string(&fields).map_err(corrupt)?, references))
}

/// Undoes [`split_content`], byte for byte. `values` are the rows of [`values_of`].
pub(crate) fn join_content(content: &str, references: &References, values: &[Row]) -> Result<String> {
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_str(content).map_err(corrupt)?;
    for (name, digest) in references {
        fields.insert(name.clone(), RawValue::from_string(find(values, *digest)?).map_err(corrupt)?);
    }
    serde_json::to_string(&fields).map_err(corrupt)
}

pub(crate) fn values_of(proposal_id: &str) -> Statement {
    statement!("SELECT digest, value FROM large_values WHERE proposal_id = $1", proposal_id)
}

pub(crate) fn find(values: &[Row], digest: Digest) -> Result<String> {
    let digest = digest.to_string();
    let frame = values.iter().find(|row| row.optional_text(0) == Some(&digest)).and_then(|row| row.optional_bytes(1));
    unpack(frame.ok_or_else(|| corrupt(format_args!("the large value {digest} is missing")))?)
}
