//! Makes names, sentences and expressions out of a description's text, which stays text in each.

use std::collections::HashMap;

use actiond_core::digest::Digest;
use actiond_core::text::{excerpt, is_hidden};
use heck::ToSnakeCase;

const LONGEST_ACTION: usize = 128;
const HASH_DIGITS: usize = 6;

/// Only lower-case ASCII letters, digits and single underscores.
pub(super) fn snake_case(text: &str) -> String {
    let ascii = text.chars().take(1000).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    ascii.collect::<String>().to_snake_case()
}

/// An action's name for each pair of an id and something that no other operation has. Names that would clash or be
/// too long end in a hash, so that none depends on the order of the description.
pub(super) fn action_names(prefix: &str, operations: &[(&str, String)]) -> Vec<String> {
    let plain: Vec<_> = operations.iter().map(|(id, _)| format!("{prefix}.{}", snake_case(id))).collect();
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for name in &plain {
        *counts.entry(name).or_default() += 1;
    }
    let unique = |(name, (_, particular)): (&String, &(&str, String))| {
        if counts[name.as_str()] == 1 && name.len() <= LONGEST_ACTION && !name.ends_with('.') {
            return name.clone();
        }
        let room = LONGEST_ACTION - HASH_DIGITS - 1;
        format!("{name:.room$}_{:.HASH_DIGITS$}", Digest::of(particular).to_string())
    };
    plain.iter().zip(operations).map(unique).collect()
}

/// One line of at most about `most` characters, which ends with a whole sentence if it can.
pub(super) fn brief(text: &str, most: usize) -> String {
    let visible: String = text.chars().take(4 * most).filter(|c| c.is_whitespace() || !is_hidden(*c)).collect();
    let line = visible.split_whitespace().collect::<Vec<_>>().join(" ");
    let cut = excerpt(&line, most);
    match cut.rfind(". ") {
        Some(end) if cut != line => cut[..=end].into(),
        _ => cut.into(),
    }
}

/// The first sentence, with a capital and no full stop, and with nothing that a template would evaluate.
pub(super) fn sentence(text: &str) -> String {
    let first_paragraph = text.trim().split("\n\n").next().unwrap_or_default();
    let line = brief(&first_paragraph.replace("<p>", "").replace("</p>", ""), 140);
    let first = line.split(". ").next().unwrap_or_default().trim_end_matches(['.', ':', ' ']);
    let mut letters = first.chars().map(|c| match c {
        '{' => '(',
        '}' => ')',
        c => c,
    });
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// `listPets` as "List pets".
pub(super) fn in_words(name: &str) -> String {
    sentence(&snake_case(name).replace('_', " "))
}

/// An expression's string literal that holds no character with a meaning in expressions or templates.
pub(super) fn quoted(text: &str) -> String {
    let spell = |c: char| match c {
        _ if c.is_ascii_alphanumeric() || "_-. []<>=/$@:,+|".contains(c) => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("'{}'", text.chars().map(spell).collect::<String>())
}

/// The step that selects a field, such as `.name` or `[?'user-id']`.
pub(super) fn select(name: &str, is_optional: bool) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["in", "true", "false", "null"].contains(&name);
    let mark = if is_optional { "?" } else { "" };
    if is_plain { format!(".{mark}{name}") } else { format!("[{mark}{}]", quoted(name)) }
}

pub(super) fn template(expression: &str) -> String {
    format!("{{{{ {expression} }}}}")
}

#[cfg(test)]
mod tests {
    use actiond_core::expr::{Expr, Vars};
    use actiond_core::template::Template;
    use actiond_core::text::is_name;
    use serde_json::json;

    use super::*;

    fn awkward_text(random: &mut fastrand::Rng) -> String {
        let pieces =
            ["{{", "}}", "{", "'", "\"", "\\", "*", "/", "..", "\n", "\u{202e}", "é", "😀", "a", "Z9", " ", "in"];
        (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    }

    #[test]
    fn any_text_selects_just_its_own_field() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let name = awkward_text(&mut random);
            let mut vars = Vars::default();
            vars.set("params", &json!({ &name: 7 }));
            let expression = format!("params{}", select(&name, random.bool()));
            assert_eq!(Expr::parse(&expression).unwrap().eval(&vars), Ok(Some(json!(7))), "{expression}");
            assert_eq!(Template::parse(&template(&expression)).unwrap().fill(&vars), Ok(Some(json!(7))));
        }
    }

    #[test]
    fn no_text_becomes_an_expression_or_a_path() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            let text = awkward_text(&mut random);
            assert_eq!(Template::parse(&sentence(&text)).unwrap().expressions().count(), 0);
            assert!(is_name(&action_names("api", &[(&text, "GET /".into())])[0]));
        }
    }

    #[test]
    fn names_that_clash_or_are_too_long_are_told_apart() {
        let long = "x".repeat(200);
        let ids = ["getPet", "get-pet", &long, "repos/list-tags"];
        let names = action_names("api", &ids.map(|id| (id, id.to_owned())));
        assert!(names[0].starts_with("api.get_pet_"));
        assert_ne!(names[0], names[1]);
        assert_eq!(names[2].len(), 128);
        assert_eq!(names[3], "api.repos_list_tags");
    }
}
