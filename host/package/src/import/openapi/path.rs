//! An operation's path as a rule's, in which only parameters vary.

use std::collections::{BTreeSet, HashMap, HashSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::operation::Operation;
use crate::import::error::Skip;

/// It includes `*`, `{` and `}`, which a manifest would read as a wildcard or a template.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':')
    .remove(b'@')
    .remove(b'$')
    .remove(b',')
    .remove(b'=')
    .remove(b'(')
    .remove(b')')
    .remove(b'\'')
    .remove(b'+')
    .remove(b'!');
const LONGEST_PATH: usize = 1000;
const MOST_COMPARED: usize = 5000;

pub(super) enum Piece<'a> {
    /// Encoded.
    Text(String),
    Parameter {
        name: &'a str,
        may_hold_slashes: bool,
    },
}

pub(super) fn pieces(path: &str) -> Result<Vec<Piece<'_>>, Skip> {
    if path.contains(['?', '#']) || !path.starts_with('/') || path.len() > LONGEST_PATH {
        return Err(Skip::Path("it must start with `/`, hold no `?` or `#`, and take at most 1,000 bytes"));
    }
    let mut pieces = Vec::new();
    let mut rest = path;
    while let Some((before, after)) = rest.split_once('{') {
        let (written, after) = after.split_once('}').ok_or(Skip::Path("a `{` is not closed"))?;
        let name = written.trim_matches(['+', '*']);
        if name.is_empty() || name.contains(['{', '/']) {
            return Err(Skip::Path("a parameter's name is empty, or holds `{` or `/`"));
        }
        pieces.push(Piece::Text(encoded(before)));
        pieces.push(Piece::Parameter { name, may_hold_slashes: name != written });
        rest = after;
    }
    pieces.push(Piece::Text(encoded(rest)));
    Ok(pieces)
}

pub(super) fn encoded(text: &str) -> String {
    let segment =
        |it| utf8_percent_encode(&percent_decode_str(it).decode_utf8_lossy(), ESCAPED).to_string().replace('/', "%2F");
    text.split('/').map(segment).collect::<Vec<_>>().join("/")
}

/// The other operations that a parameter's value could lead a request to.
#[derive(Default)]
pub(super) struct Neighbours {
    /// For a request with one segment left out, what other operations have there.
    fixed_segments: HashMap<String, BTreeSet<String>>,
    /// The outlines of each length.
    by_length: HashMap<usize, Vec<Vec<String>>>,
    /// Each request that another continues.
    continued: HashSet<String>,
}

/// The method, and then each segment, with `{}` for one that holds a parameter.
fn outline<'a>(operation: &Operation<'a>) -> Vec<&'a str> {
    let segments = operation.path.split('/').skip(1).take(40).map(|it| if it.contains('{') { "{}" } else { it });
    std::iter::once(operation.method).chain(segments).collect()
}

fn without(outline: &[&str], place: usize) -> String {
    format!("{}/?/{}", outline[..place].join("/"), outline[place + 1..].join("/"))
}

impl Neighbours {
    pub fn of(operations: &[Operation]) -> Self {
        let mut neighbours = Self::default();
        for outline in operations.iter().filter(|it| it.path.len() <= LONGEST_PATH).map(outline) {
            neighbours
                .by_length
                .entry(outline.len())
                .or_default()
                .push(outline.iter().map(|it| it.to_string()).collect());
            for (place, segment) in outline.iter().enumerate().skip(1) {
                neighbours.continued.insert(outline[..place].join("/"));
                if *segment != "{}" {
                    neighbours.fixed_segments.entry(without(&outline, place)).or_default().insert((*segment).into());
                }
            }
        }
        neighbours
    }

    /// With `DELETE /keys/{id}` and `DELETE /keys/all`, the id cannot be `all`.
    pub fn reserved_values(&self, operation: &Operation, name: &str) -> Vec<&str> {
        let outline = outline(operation);
        let place = operation.path.split('/').position(|segment| segment == format!("{{{name}}}"));
        let others =
            place.filter(|it| *it < outline.len()).and_then(|it| self.fixed_segments.get(&without(&outline, it)));
        others.into_iter().flatten().take(200).map(String::as_str).collect()
    }

    /// As [`Self::reserved_values`], where it takes several parameters, such as `admin` and `token` in `/{a}/{b}`.
    pub fn reserved_together<'a>(&'a self, operation: &Operation<'a>) -> Vec<Vec<(&'a str, &'a str)>> {
        let own = outline(operation);
        let segments: Vec<_> = operation.path.split('/').collect();
        let values_for = |other: &'a Vec<String>| {
            let differing = (0..own.len()).filter(|place| own[*place] != other[*place]);
            let value =
                |place: usize| Some((segments[place].strip_prefix('{')?.strip_suffix('}')?, other[place].as_str()));
            differing.map(value).collect::<Option<Vec<_>>>().filter(|values| values.len() > 1)
        };
        let others = self.by_length.get(&own.len()).into_iter().flatten().take(MOST_COMPARED);
        others.filter_map(values_for).take(200).collect()
    }

    /// Whether further segments after its path could make it another operation's.
    pub fn is_continued(&self, operation: &Operation) -> bool {
        self.continued.contains(&outline(operation).join("/"))
    }
}
