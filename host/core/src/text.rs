//! Helpers for messages that people read.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// Shows untrusted text on one line, with every character that could move the cursor, reorder the
/// line or hide itself spelt out.
pub struct Inert<'a>(pub &'a str);

impl fmt::Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\n' => f.write_str("\\n"),
            '\r' => f.write_str("\\r"),
            '\t' => f.write_str("\\t"),
            c if is_hidden(c) => write!(f, "\\u{{{:x}}}", c as u32),
            c => f.write_char(c),
        })
    }
}

/// Control characters, and those that draw nothing or change the direction of text.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
            | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}')
}

/// People are often named by email address, so their names are freer than others.
pub fn is_person(name: &str) -> bool {
    (1..=255).contains(&name.len()) && name.trim() == name && !name.contains(is_hidden)
}

/// At most `max` characters, marked if cut. For errors and logs; never for what an approver judges.
pub fn excerpt(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The candidate that `name` looks like a slip of, if there is one.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const NEAR: f64 = 0.5;
    let name = excerpt(name, 128).to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let is_part = name.len().min(candidate.len()) > 3 && (candidate.contains(&name) || name.contains(&candidate));
        strsim::normalized_damerau_levenshtein(&name, &candidate).max(if is_part { NEAR } else { 0.0 })
    };
    let near = candidates.into_iter().map(|it| (likeness(it), it)).filter(|(likeness, _)| *likeness >= NEAR);
    near.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// `"; did you mean `x`?"`, or nothing when no candidate is near.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}

/// Rewrites serde's "unknown field `x`, expected one of …" to lead with the nearest valid name.
pub fn explain_serde(message: &str) -> String {
    let known = [("unknown field `", "key"), ("unknown variant `", "value")];
    let parts = known.iter().find_map(|(prefix, noun)| {
        let (name, expected) = message.split_once(prefix)?.1.rsplit_once("`, expected ")?;
        Some((noun, name, expected.split('`').skip(1).step_by(2).collect::<Vec<_>>()))
    });
    match parts {
        Some((noun, name, valid)) => {
            let hint = suggestion(name, valid.iter().copied());
            format!("unknown {noun} `{}`{hint} (valid: {})", excerpt(name, 80), valid.join(", "))
        }
        None => excerpt(message, 400).replace("missing field", "missing key") + hint_on_quotes(message),
    }
}

/// For a number or boolean that is in quotes, or for text that lacks them.
fn hint_on_quotes(message: &str) -> &'static str {
    let Some((found, expected)) =
        message.split_once("invalid type: ").and_then(|(_, rest)| rest.split_once(", expected "))
    else {
        return "";
    };
    let quoted = found.strip_prefix("string \"").and_then(|text| text.strip_suffix('"'));
    let wants_text = expected.contains("string");
    match quoted {
        Some(text) if !wants_text && (text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok()) => {
            "; remove the quotes"
        }
        None if wants_text && !found.starts_with("sequence") => "; put the value in quotes",
        _ => "",
    }
}

/// Whether `name` may name an action, agent, upstream or secret. Such names are safe in paths and logs.
pub fn is_name(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'))
}

pub const NAME_RULE: &str = "use up to 128 letters, digits, `.`, `_` and `-`, starting with a letter or digit";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_are_spelt_out() {
        assert_eq!(Inert("é\x1b[2J\n\u{202e}😀").to_string(), "é\\u{1b}[2J\\n\\u{202e}😀");
    }
}
