//! Finds actions by a few words, with BM25 over their names, descriptions and parameters.

use std::collections::{BTreeSet, HashMap};

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};

use crate::manifest::Manifest;

/// BM25's usual constants: how soon repeats stop counting, and how much a long text is discounted.
const SATURATION: f32 = 1.2;
const LENGTH_DISCOUNT: f32 = 0.75;
const LONGEST_QUERY: usize = 32;
const LONGEST_TEXT: usize = 1000;
const SYNONYM_WEIGHT: f32 = 0.75;
const FILLERS: &str = "a an the of to for in on at by with from into is are be this that these it its my me our i we \
    please and or some someone which what who there do does has have one as so";
/// People and APIs use these for one another.
const SYNONYMS: [&str; 14] = [
    "create add new make open post start",
    "delete remove destroy drop erase",
    "update edit change modify set patch replace rename",
    "get read show fetch view see retrieve describe",
    "list show all",
    "search find",
    "repository repo",
    "organization organisation org",
    "pull pr",
    "user account person",
    "webhook hook",
    "cancel stop abort",
    "configuration config settings",
    "file contents",
];

#[derive(Debug, Default)]
pub struct Index {
    actions: Vec<Indexed>,
    /// For each stem, the actions that have it, and how much of it each has.
    postings: HashMap<String, Vec<(usize, f32)>>,
}

#[derive(Debug)]
struct Indexed {
    name: String,
    length: f32,
}

struct Stems {
    stemmer: Stemmer,
    known: HashMap<String, String>,
}

impl Stems {
    fn new() -> Self {
        Self { stemmer: Stemmer::create(Algorithm::English), known: HashMap::new() }
    }

    fn of(&mut self, text: &str) -> Vec<String> {
        let words = text.chars().take(LONGEST_TEXT).collect::<String>().to_snake_case();
        let stem = |word: &str| {
            let is_filler = || FILLERS.split(' ').any(|filler| filler == word);
            let make = || if is_filler() { String::new() } else { self.stemmer.stem(word).into() };
            self.known.entry(word.into()).or_insert_with(make).clone()
        };
        words.split('_').map(stem).filter(|stem| !stem.is_empty()).collect()
    }
}

impl Index {
    pub fn new<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let mut index = Self::default();
        let mut stems = Stems::new();
        for manifest in manifests {
            let (headline, rest) = manifest.description.split_once(". ").unwrap_or((&manifest.description, ""));
            let params = manifest.params.as_json()["properties"].as_object().into_iter().flatten();
            let params = params.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ");
            let mut amounts: HashMap<String, f32> = HashMap::new();
            let mut length = 0.0;
            for (text, weight) in [(&*manifest.action, 1.0), (headline, 1.0), (rest, 0.15), (&*params, 0.15)] {
                let stems = BTreeSet::from_iter(stems.of(text));
                // Only the name and headline count as length, so that a well described action does not sink.
                length += if weight == 1.0 { stems.len() as f32 } else { 0.0 };
                for stem in stems {
                    *amounts.entry(stem).or_default() += weight;
                }
            }
            for (stem, amount) in amounts {
                index.postings.entry(stem).or_default().push((index.actions.len(), amount));
            }
            index.actions.push(Indexed { name: manifest.action.clone(), length });
        }
        let usual = index.actions.iter().map(|it| it.length).sum::<f32>() / index.actions.len().max(1) as f32;
        index.actions.iter_mut().for_each(|action| action.length /= usual.max(1.0));
        index
    }

    /// The names of the actions that match at all, best first. An action's own name finds it first.
    pub fn search(&self, query: &str) -> Vec<&str> {
        let mut stems = Stems::new();
        let groups = SYNONYMS.map(|group| stems.of(group));
        let mut scores = vec![0.0; self.actions.len()];
        for word in BTreeSet::from_iter(stems.of(query).into_iter().take(LONGEST_QUERY)) {
            let alike = groups.iter().filter(|group| group.contains(&word)).flatten().filter(|it| **it != word);
            let spellings: Vec<_> = alike.map(|it| (it, SYNONYM_WEIGHT)).chain([(&word, 1.0)]).collect();
            let mut amounts: HashMap<usize, f32> = HashMap::new();
            for (stem, weight) in spellings {
                for (action, amount) in self.postings.get(stem).into_iter().flatten() {
                    let best = amounts.entry(*action).or_default();
                    *best = best.max(weight * self.saturated(*action, *amount));
                }
            }
            let rarity =
                (1.0 + (self.actions.len() as f32 - amounts.len() as f32 + 0.5) / (amounts.len() as f32 + 0.5)).ln();
            for (action, amount) in amounts {
                scores[action] += rarity * amount;
            }
        }
        let score = |(action, score): (&'_ Indexed, f32)| if action.name == query.trim() { f32::MAX } else { score };
        let scores: Vec<_> = self.actions.iter().zip(scores).map(score).collect();
        let mut found: Vec<_> = (0..scores.len()).filter(|action| scores[*action] > 0.0).collect();
        found.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        found.into_iter().map(|action| self.actions[action].name.as_str()).collect()
    }

    fn saturated(&self, action: usize, amount: f32) -> f32 {
        let length = 1.0 - LENGTH_DISCOUNT + LENGTH_DISCOUNT * self.actions[action].length;
        amount * (SATURATION + 1.0) / (amount + SATURATION * length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Source;

    fn index() -> Index {
        let manifest = |(action, description)| {
            let text = format!(
                "action = '{action}'\ndescription = '{description}'\neffect = 'read'\ncomponent = 'builtin:request'\n\
                 [[egress]]\nupstream = 'api'\nmethod = 'GET'\npath = '/'"
            );
            Manifest::parse(&Source::new("", &text).unwrap()).unwrap()
        };
        let actions = [
            ("git.delete_branch", "Delete a branch"),
            ("git.delete_branch_protection", "Delete the protection of a branch"),
            ("git.list_branches", "List branches"),
            ("mail.send", "Send an email"),
        ];
        Index::new(actions.map(manifest).iter())
    }

    #[test]
    fn it_finds_by_stems_and_synonyms_and_prefers_the_closest() {
        assert_eq!(
            index().search("please remove my old branches")[..2],
            ["git.delete_branch", "git.delete_branch_protection"]
        );
        assert_eq!(index().search("sending emails"), ["mail.send"]);
        assert_eq!(index().search("git.delete_branch_protection")[0], "git.delete_branch_protection");
    }

    #[test]
    fn words_that_nothing_has_find_nothing() {
        for query in ["", "the", "zebra", "\u{0}😀"] {
            assert!(index().search(query).is_empty(), "{query}");
        }
    }
}
