//! Secrets as people paste them: from a header, a shell command or a `.env` file.

use super::auth::Auth;
use crate::text::is_hidden;

impl Auth {
    /// Whether its secret is a token that is sent as it is. A password can hold anything, so it is never mended.
    fn takes_a_token(&self) -> bool {
        !matches!(
            self,
            Self::None {} | Self::Basic { .. } | Self::GithubApp { .. } | Self::Oauth2 { .. } | Self::Oauth2User(_)
        )
    }

    /// The token within `pasted`, without what stood round it where it was copied from.
    pub fn token_in<'a>(&self, pasted: &'a str) -> &'a str {
        if !self.takes_a_token() {
            return pasted;
        }
        let (header, prefix) = match self {
            Self::Bearer { .. } => ("authorization", "bearer "),
            Self::Header { name, prefix, .. } => (name.as_str(), prefix.as_str()),
            _ => ("", ""),
        };
        let mut token = unquoted(without_variable(trimmed(pasted)));
        if let Some(value) = after(token, &format!("{header}:")).filter(|_| !header.is_empty()) {
            token = trimmed(value);
        }
        // A prefix that does not end in a space could be the token's own start.
        if let Some(rest) = after(token, prefix).filter(|_| prefix.ends_with([' ', '='])) {
            token = unquoted(trimmed(rest));
        }
        if token.is_empty() { pasted } else { token }
    }

    /// What is sure to be wrong with a token that has been mended.
    pub fn fault_in(&self, token: &str) -> Option<&'static str> {
        let faults = [
            (
                token.contains(['…', '•']) || token.contains("****"),
                "it is masked or cut short, as a dashboard shows it; copy the whole value",
            ),
            (
                token.contains(is_hidden),
                "it holds a line break or an invisible character; copy it again, as plain text",
            ),
            (
                matches!(self, Self::Bearer { .. }) && token.contains(char::is_whitespace),
                "it holds a space, and a bearer token has none; give only the token",
            ),
        ];
        faults.into_iter().find(|(applies, _)| *applies && self.takes_a_token()).map(|(_, why)| why)
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || is_hidden(c))
}

fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.split_at_checked(start.len()).filter(|(head, _)| head.eq_ignore_ascii_case(start)).map(|(_, rest)| rest)
}

fn unquoted(text: &str) -> &str {
    let quotes = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];
    quotes.into_iter().find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close)).unwrap_or(text)
}

/// Base64 has `=` only at its end, so `API_KEY=` before more text names a variable.
fn without_variable(text: &str) -> &str {
    let is_variable = |name: &str| {
        ["KEY", "TOKEN", "SECRET"].iter().any(|word| name.contains(word))
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    match text.strip_prefix("export ").unwrap_or(text).split_once('=') {
        Some((name, value)) if is_variable(name) && !value.trim_matches('=').is_empty() => value,
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_stood_round_a_token_is_dropped_and_a_password_is_left_alone() {
        let bearer = Auth::Bearer { secret: "s".into() };
        for pasted in [
            "tok=",
            "Bearer tok=",
            "bearer  tok=",
            "Authorization: Bearer tok=",
            "'Authorization: Bearer tok='",
            "\"tok=\"",
            "export API_KEY=\"tok=\"",
            "\u{200b}tok=\u{a0}",
        ] {
            assert_eq!(bearer.token_in(pasted), "tok=", "{pasted}");
        }
        assert_eq!(bearer.token_in("MYKEY=="), "MYKEY==");
        let header = |prefix: &str| Auth::Header { name: "X-Key".into(), secret: "s".into(), prefix: prefix.into() };
        assert_eq!(header("token ").token_in("x-key: Token abc"), "abc");
        assert_eq!(header("sk").token_in("skabc"), "skabc");
        let basic = Auth::Basic { username: Some("u".into()), username_secret: None, secret: Some("s".into()) };
        assert_eq!(basic.token_in("\"Bearer me\""), "\"Bearer me\"");
        assert!(basic.fault_in("****").is_none() && bearer.fault_in("tok=").is_none());
        for masked in ["sk_live_…4242", "sk_****4242", "Basic abc"] {
            assert!(bearer.fault_in(masked).is_some(), "{masked}");
        }
    }
}
