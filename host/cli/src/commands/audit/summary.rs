//! What a verified chain holds, for programs and for people.

use actiond_store::verify::Verified;
use serde_json::json;

pub fn as_json(verified: &Verified) -> serde_json::Value {
    let Verified { entries, head, pruned, vouched_through } = verified;
    let head = head.map(|head| json!({ "seq": head.seq, "hash": head.hash }));
    json!({ "ok": true, "entries": entries, "head": head, "pruned": pruned, "vouched_through": vouched_through })
}

pub fn in_words(verified: &Verified) -> String {
    let Some(head) = verified.head else { return "The chain has no entries.".into() };
    let mut lines = vec![format!("The chain is sound: {} entries, up to entry {}.", verified.entries, head.seq)];
    if verified.pruned > 0 {
        lines.push(format!("Retention has removed the content of {} of them.", verified.pruned));
    }
    lines.push(match verified.vouched_through {
        Some(seq) if seq == head.seq => "A checkpoint vouches for all of it.".into(),
        Some(seq) => format!("A checkpoint vouches for it up to entry {seq}."),
        None => "No checkpoint vouches for it, so a cut-off tail or a chain written afresh would not show.".into(),
    });
    lines.join("\n")
}
