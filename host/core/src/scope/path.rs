//! A rule's path. Wildcards are found in the manifest's source, before anything is filled in, so a
//! filled value is always literal.

use serde_json::Value;

use super::error::{BindError, Mismatch};
use crate::expr::{Expr, Vars};
use crate::json;
use crate::percent::{decode, encode};
use crate::sensitive::MASK;
use crate::template::{Part, Template, scalar};

/// A value under more layers of percent-encoding than this is refused unread.
const MOST_DECODINGS: usize = 5;
/// What some servers take for a dot or a slash.
const LOOKALIKES: [(&str, &str); 7] =
    [("\\", "/"), ("%u002e", "."), ("%u002f", "/"), ("%u005c", "/"), ("．", "."), ("／", "/"), ("＼", "/")];

/// Why a rule's `path` is not a pattern.
#[derive(Debug, thiserror::Error)]
pub(super) enum PatternError {
    #[error("a path cannot hold `?`; list its fields under `query`")]
    Query,
    #[error("a path cannot hold `{{`; write a parameter as `{{{{ params.NAME }}}}`")]
    Brace,
    #[error("a path cannot hold `{0}`; percent-encode it")]
    Character(char),
    #[error("a path starts with `/`, and continues the upstream's URL")]
    NoLeadingSlash,
    #[error("a path cannot hold `//`")]
    EmptySegment,
    #[error("a path cannot hold the segment `{0}`")]
    Segment(String),
    #[error("`*` stands for one whole segment, and `**` for the rest of the path")]
    PartialWildcard,
    #[error("a `%` in a path must be followed by two hex digits")]
    BrokenEscape,
}

#[derive(Debug)]
pub(super) struct PathPattern(Vec<Segment>);

#[derive(Debug)]
enum Segment {
    /// With each part whose value must not hold the text before it, or two pairs of values would read alike.
    One(Template, Vec<usize>),
    Several(Expr),
    AnyOne,
    Rest,
}

impl PathPattern {
    pub fn new(template: Template, is_free_text: &dyn Fn(&Expr) -> bool) -> Result<Self, PatternError> {
        // The first entry stands for what precedes the leading slash.
        let mut pieces = vec![Vec::new()];
        for part in template.parts {
            let Part::Text(text) = &part else {
                if let Some(piece) = pieces.last_mut() {
                    piece.push(part);
                }
                continue;
            };
            let plain = |c: char| c.is_ascii_alphanumeric() || "/-._~!$&'()*+,;=:@%".contains(c);
            if let Some(c) = text.chars().find(|c| !plain(*c)) {
                return Err(match c {
                    '?' => PatternError::Query,
                    '{' => PatternError::Brace,
                    _ => PatternError::Character(c),
                });
            }
            for (at, text) in text.split('/').enumerate() {
                pieces.extend((at > 0).then(Vec::new));
                if let (Some(piece), false) = (pieces.last_mut(), text.is_empty()) {
                    piece.push(Part::Text(text.into()));
                }
            }
        }
        if !pieces.remove(0).is_empty() {
            return Err(PatternError::NoLeadingSlash);
        }
        let last = pieces.len().saturating_sub(1);
        pieces
            .into_iter()
            .enumerate()
            .map(|(at, parts)| Segment::new(parts, at == last, is_free_text))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The encoded path to send, if `sent` (decoded segments) is permitted.
    pub fn check(&self, sent: &[&str], vars: &Vars) -> Result<String, Mismatch> {
        let differs = || Mismatch::Path {
            permitted: self.describe(Some(vars), &|_| false),
            sent: format!("/{}", sent.join("/")),
        };
        // HTTP cannot tell an empty path from `/`.
        let mut rest = if self.0.is_empty() && sent == [""] { &[] } else { sent }.iter();
        let mut path = String::new();
        let mut push = |encoded: &str| path.extend(["/", encoded]);
        for segment in &self.0 {
            match segment {
                Segment::AnyOne => push(&rest.next().and_then(|sent| wildcard(sent)).ok_or_else(differs)?),
                Segment::Rest => {
                    for sent in rest.by_ref() {
                        push(&wildcard(sent).ok_or_else(differs)?);
                    }
                }
                _ => {
                    for encoded in segment.fill(vars)? {
                        if rest.next().is_none_or(|sent| decode(&encoded).as_deref() != Some(sent)) {
                            return Err(differs());
                        }
                        push(&encoded);
                    }
                }
            }
        }
        if rest.next().is_some() { Err(differs()) } else { Ok(path) }
    }

    /// Whether `sent` has this path's fixed segments, whatever is filled in.
    pub fn resembles(&self, sent: &[&str]) -> bool {
        let open_ended = self.0.iter().position(|segment| matches!(segment, Segment::Several(_) | Segment::Rest));
        (open_ended.is_some() || sent.len() == self.0.len() || (self.0.is_empty() && sent == [""]))
            && self.0[..open_ended.unwrap_or(self.0.len())].iter().zip(sent).all(|(segment, sent)| match segment {
                Segment::One(text, _) if text.expressions().next().is_none() => {
                    decode(&text.to_string()).as_deref() == Some(sent)
                }
                _ => true,
            })
    }

    pub fn fill(&self, vars: &Vars) -> Result<String, BindError> {
        let segments = self.0.iter().map(|segment| segment.fill(vars)).collect::<Result<Vec<_>, _>>()?;
        Ok(segments.iter().flatten().flat_map(|segment| ["/", segment]).collect())
    }

    /// Refuses a value that can never stand in a path. Any other fault shows only if the rule is used.
    pub fn check_values(&self, vars: &Vars) -> Result<(), BindError> {
        let mut faults = self.0.iter().filter_map(|segment| segment.fill(vars).err());
        let is_unusable = |fault: &BindError| match fault {
            BindError::Segment { value, .. } => !value.is_empty(),
            other => matches!(other, BindError::Separator { .. }),
        };
        faults.find(|fault| is_unusable(fault) || fault.is_too_costly()).map_or(Ok(()), Err)
    }

    /// Fills in whatever can be filled in before the run, for its errors.
    pub fn check_known(&self, vars: &Vars, is_unknown: &dyn Fn(&Expr) -> bool) -> Result<(), BindError> {
        let mut known = self.0.iter().filter(|segment| !segment.expressions().into_iter().any(is_unknown));
        known.try_for_each(|segment| segment.fill(vars).map(drop))
    }

    /// The path with what can be filled in now, and the rest as it is written.
    pub fn describe(&self, vars: Option<&Vars>, is_sensitive: &dyn Fn(&Expr) -> bool) -> String {
        let describe = |segment: &Segment| match (vars.and_then(|vars| segment.fill(vars).ok()), segment) {
            (Some(_), _) if segment.expressions().into_iter().any(is_sensitive) => MASK.into(),
            (Some(filled), _) => filled.join("/"),
            (_, Segment::One(template, _)) => template.to_string(),
            (_, Segment::Several(expr)) => format!("{{{{ {} }}}}", expr.source()),
            (_, Segment::AnyOne) => "*".into(),
            (_, Segment::Rest) => "**".into(),
        };
        self.0.iter().map(|segment| format!("/{}", describe(segment))).collect()
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|segment| matches!(segment, Segment::AnyOne | Segment::Rest))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().flat_map(Segment::expressions)
    }
}

impl Segment {
    fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::One(template, _) => template.expressions().collect(),
            Self::Several(expr) => vec![expr],
            Self::AnyOne | Self::Rest => Vec::new(),
        }
    }

    fn new(parts: Vec<Part>, last: bool, is_free_text: &dyn Fn(&Expr) -> bool) -> Result<Self, PatternError> {
        let text_has = |test: fn(&str) -> bool| parts.iter().any(|part| matches!(part, Part::Text(text) if test(text)));
        match parts.as_slice() {
            [] if !last => Err(PatternError::EmptySegment),
            [Part::Text(text)] if text == "*" => Ok(Self::AnyOne),
            [Part::Text(text)] if text == "**" && last => Ok(Self::Rest),
            [Part::Text(text)] if decode(text).is_none_or(|text| is_dots(&text)) => {
                Err(PatternError::Segment(text.clone()))
            }
            [Part::Expr(expr)] if expr.is_call_of("segments") => Ok(Self::Several(expr.clone())),
            _ if text_has(|text| text.contains('*')) => Err(PatternError::PartialWildcard),
            _ if text_has(has_broken_escape) => Err(PatternError::BrokenEscape),
            _ => {
                let is_ambiguous = |three: &[Part]| matches!(three, [Part::Expr(first), Part::Text(_), Part::Expr(second)] if is_free_text(first) && is_free_text(second));
                let parted = parts
                    .windows(3)
                    .enumerate()
                    .filter(|(_, three)| is_ambiguous(three))
                    .map(|(at, _)| at + 2)
                    .collect();
                Ok(Self::One(Template { parts }, parted))
            }
        }
    }

    /// The encoded segments that this stands for.
    fn fill(&self, vars: &Vars) -> Result<Vec<String>, BindError> {
        let usable = |text: String, expr: &Expr| {
            if text.is_empty() || climbs(&text) {
                return Err(BindError::Segment { expression: expr.source().into(), value: text });
            }
            Ok(encode(&text))
        };
        match self {
            Self::One(template, parted) => {
                for at in parted {
                    if let [Part::Text(separator), Part::Expr(expr)] = &template.parts[at - 1..=*at]
                        && let separator = decode(separator).unwrap_or_default()
                        && format!("{separator}{}", scalar(expr, vars)?).rfind(&separator) != Some(0)
                    {
                        return Err(BindError::Separator { expression: expr.source().into(), separator });
                    }
                }
                let fill = |part: &Part| match part {
                    Part::Text(text) => Ok(text.clone()),
                    Part::Expr(expr) => usable(scalar(expr, vars)?, expr),
                };
                let segment: String = template.parts.iter().map(fill).collect::<Result<_, _>>()?;
                // Two harmless values, or one and the text beside it, can make a `..` between them.
                if template.expressions().next().is_some() && climbs(&segment) {
                    return Err(BindError::Segment { expression: template.to_string(), value: segment });
                }
                Ok(vec![segment])
            }
            Self::Several(expr) => match expr.eval(vars)? {
                Some(Value::Array(items)) if !items.is_empty() => {
                    items.iter().map(|item| usable(json::scalar_text(item).unwrap_or_default(), expr)).collect()
                }
                _ => Err(BindError::NoSegment(expr.source().into())),
            },
            Self::AnyOne | Self::Rest => Err(BindError::Wildcard),
        }
    }
}

fn is_dots(segment: &str) -> bool {
    matches!(segment, "." | "..")
}

fn has_broken_escape(text: &str) -> bool {
    text.split('%').skip(1).any(|rest| !rest.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit())))
}

/// Whether some server could read a `.` or `..` segment out of this text. Proxies decode escapes, at
/// times twice, before they resolve a path. Some drop what follows `;`, or spaces and control characters.
pub(super) fn climbs(text: &str) -> bool {
    let mut text = text.to_ascii_lowercase();
    for _ in 0..MOST_DECODINGS {
        let mut plainer = percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into_owned();
        for (spelling, plain) in LOOKALIKES {
            plainer = plainer.replace(spelling, plain);
        }
        if plainer == text {
            let name = |segment: &str| {
                segment.split([';', '?', '#', '\0']).next().unwrap_or_default().replace(|c: char| c <= ' ', "")
            };
            return text.split('/').any(|segment| is_dots(&name(segment)));
        }
        text = plainer;
    }
    true
}

fn wildcard(sent: &str) -> Option<String> {
    (!sent.is_empty() && !climbs(sent)).then(|| encode(sent))
}
