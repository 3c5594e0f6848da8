//! Adds the remedy to the TOML parser's words, for the slips that people often make.

use crate::text::{excerpt, explain_serde, is_name};

/// `line` is the one that the parser points at, and `table` the nearest header above it.
pub(crate) fn explain(message: &str, line: &str, table: Option<&str>) -> String {
    let explained = explain_serde(message);
    match remedy(&explained, &excerpt(line, 200), table) {
        Some(remedy) => format!("{explained}; {remedy}"),
        None => explained,
    }
}

/// The header that a line starts with, without any comment, since that could hold a secret.
pub(crate) fn header_in(line: &str) -> Option<&str> {
    let header = line.split('#').next()?.trim_end();
    let name = header.strip_prefix('[')?.strip_suffix(']')?.trim_matches(['[', ']']);
    is_name(name).then_some(header)
}

fn remedy(message: &str, line: &str, table: Option<&str>) -> Option<String> {
    let header = header_in(line).filter(|header| !header.starts_with("[[")).map(|it| it.trim_matches(['[', ']']));
    let key = line.split('=').next().unwrap_or_default().trim();
    let is_of_syntax = !["unknown ", "missing key", "invalid type", "`"].iter().any(|it| message.starts_with(it));
    Some(match header {
        // Text pasted from a web page or a chat looks right, so the parser's own words do not help.
        _ if is_of_syntax && line.contains('\u{a0}') => "this line holds a no-break space, so retype its spaces".into(),
        _ if is_of_syntax && line.contains(['“', '”', '‘', '’']) => {
            "this line holds curly quotes, and TOML needs straight ones".into()
        }
        _ if line.starts_with("```") => "remove the Markdown fence".into(),
        Some(name) if message.contains("expected a sequence") => format!("write `[[{name}]]`"),
        Some(name) if message.starts_with("duplicate key") => {
            format!("there is a `[{name}]` above; move these keys there, or write `[[{name}]]` for each of a list")
        }
        None if message.starts_with("duplicate key") && is_name(key) && !line.contains('{') => {
            format!("`{key}` is set twice")
        }
        None if message.starts_with("unexpected key or value") && line.matches('"').count() > 2 => {
            "inside double quotes, use single ones".into()
        }
        None if message.starts_with("relative URL") => "start it with `https://` or `http://`".into(),
        None if message.starts_with("unknown key") && message.contains(&format!("`{key}` (")) => {
            format!("here it is a key of {}, so move it if it is meant for another table", table?)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use crate::policy::Policy;
    use crate::source::Source;

    #[test]
    fn usual_slips_get_their_remedy() {
        let rule = "[[rule]] # not for a log\nname = 'a'\naction = 'b'\ndecision = 'allow'\n";
        let load = |text: &str| Source::new("policy", text).and_then(|source| Policy::default().add(&source));
        assert!(load(&format!("{rule}when = \"agent == 'a' && true\"")).is_ok());
        for (text, expected) in [
            ("[budget]\nname = 'a'".to_owned(), "write `[[budget]]`"),
            ("[rule]\n[rule]".to_owned(), "there is a `[rule]` above"),
            (format!("{rule}name = 'b'"), "`name` is set twice"),
            (format!("{rule}when = \"agent == \"a\"\""), "use single ones"),
            (format!("{rule}when = “true”"), "curly quotes"),
            (format!("{rule}per_day = 3"), "a key of [[rule]], so"),
            (format!("{rule}when = \"agent = 'a'\""), "write `==`"),
            (format!("{rule}when = 'true and true'"), "write `&&`"),
        ] {
            let fault = load(&text).unwrap_err().to_string();
            assert!(fault.contains(expected), "{fault}");
        }
    }
}
