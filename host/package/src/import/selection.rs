//! Which of a description's operations the operator has asked for.

use actiond_core::text::suggestion;

use super::draft::Entry;
use super::error::ImportError;

#[derive(Default)]
pub struct Selection {
    pub only: Vec<String>,
    pub all: bool,
}

/// Each is a list of places among the entries.
#[derive(Debug, Default, PartialEq)]
pub struct Selected {
    pub chosen: Vec<usize>,
    /// A glob matched them, but each must be named exactly.
    pub held_back: Vec<usize>,
}

impl Selection {
    /// With nothing asked for, it chooses what an earlier import installed.
    pub fn apply(
        &self,
        entries: &[Entry],
        was_imported: impl Fn(&str) -> bool,
        was_named: impl Fn(&str) -> bool,
    ) -> Result<Selected, ImportError> {
        if let Some(pattern) = self.only.iter().find(|pattern| !entries.iter().any(|entry| entry.matches(pattern))) {
            let hint = suggestion(pattern, entries.iter().map(|entry| entry.action.as_str()));
            return Err(ImportError::NoMatch { flag: "only", pattern: pattern.clone(), hint });
        }
        let is_repeat = !self.all && self.only.is_empty();
        let mut selected = Selected::default();
        for (index, entry) in entries.iter().enumerate() {
            let patterns: Vec<_> = self.only.iter().filter(|pattern| entry.matches(pattern)).collect();
            let is_wanted = self.all || !patterns.is_empty() || (is_repeat && was_imported(&entry.action));
            let is_named = patterns.iter().any(|pattern| !pattern.contains('*')) || was_named(&entry.action);
            if is_wanted && (entry.caution.is_none() || is_named) {
                selected.chosen.push(index);
            } else if is_wanted {
                selected.held_back.push(index);
            }
        }
        Ok(selected)
    }
}

#[cfg(test)]
mod tests {
    use actiond_core::manifest::Effect;

    use super::*;

    fn entries() -> Vec<Entry> {
        let entry = |action: &str, id: &str, caution| Entry {
            action: action.into(),
            id: id.into(),
            request: String::new(),
            summary: String::new(),
            effect: Effect::Read,
            caution,
        };
        vec![entry("api.get_pet", "getPet", None), entry("api.get_token", "getToken", Some("it returns secrets"))]
    }

    fn select(only: &[&str], all: bool) -> Result<Selected, ImportError> {
        Selection { only: only.iter().map(|it| it.to_string()).collect(), all }.apply(&entries(), |_| false, |_| false)
    }

    #[test]
    fn a_risky_operation_is_chosen_only_by_its_exact_name() {
        let held_back = Selected { chosen: vec![0], held_back: vec![1] };
        assert_eq!(select(&[], true).unwrap(), held_back);
        assert_eq!(select(&["get_*"], false).unwrap(), held_back);
        for name in ["api.get_token", "get_token", "getToken"] {
            assert_eq!(select(&[name], false).unwrap().chosen, [1]);
        }
    }

    #[test]
    fn nothing_is_chosen_unasked_and_a_slip_is_named() {
        assert_eq!(select(&[], false).unwrap(), Selected::default());
        assert!(select(&["api.get_pets"], false).unwrap_err().to_string().contains("did you mean `api.get_pet`"));
    }
}
