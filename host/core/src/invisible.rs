//! Tells the invisible characters that emoji and scripts need from those that hide something.

use std::ops::Range;

use crate::text::is_hidden;

const KEYCAP: char = '\u{20e3}';
const BLACK_FLAG: char = '\u{1f3f4}';
/// England, Scotland and Wales. Any other run of tag characters can spell a message.
const FLAG_TAGS: [&str; 3] = [
    "\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// Each run of invisible characters, in bytes. Line breaks and tabs are not among them.
pub(crate) fn hidden_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let hides = |c: char| is_hidden(c) && !matches!(c, '\n' | '\r' | '\t');
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].find(hides)?;
        at = text[start..].find(|c| !hides(c)).map_or(text.len(), |length| start + length);
        Some(start..at)
    })
}

/// Whether the characters on each side of the run call for it.
pub(crate) fn is_ordinary(text: &str, run: Range<usize>) -> bool {
    let before = text[..run.start].chars().next_back().unwrap_or(' ');
    let after = text[run.end..].chars().next().unwrap_or(' ');
    let hidden = &text[run.clone()];
    let mut chars = hidden.chars();
    match (chars.next(), chars.next()) {
        (Some('\u{fe0f}'), None) if after == KEYCAP => before.is_ascii_digit() || matches!(before, '#' | '*'),
        // Joiners and selectors of form.
        (Some('\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}'), None) => !before.is_ascii(),
        // Names need only the first few of these, and all 240 could spell a byte beside each character.
        (Some('\u{fe00}'..='\u{fe02}' | '\u{e0100}'..='\u{e0104}'), None) => is_ideograph(before),
        (Some('\u{180b}'..='\u{180f}'), None) => ('\u{1820}'..='\u{18aa}').contains(&before),
        // Thai, Lao, Burmese and Khmer mark the ends of words so.
        (Some('\u{200b}'), None) => {
            matches!(before, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
        }
        // Such a mark often follows the punctuation or number that it puts in its place.
        (Some('\u{200e}' | '\u{200f}' | '\u{61c}'), None) => {
            let near = text[..run.start].chars().rev().take(16).chain(text[run.end..].chars().take(16));
            near.into_iter().any(is_right_to_left)
        }
        _ if hidden == "\u{fe0f}\u{200d}" => !before.is_ascii() && !after.is_ascii(),
        _ => before == BLACK_FLAG && FLAG_TAGS.contains(&hidden),
    }
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

fn is_right_to_left(c: char) -> bool {
    matches!(c, '\u{5d0}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}') && !is_hidden(c)
}

#[cfg(test)]
mod tests {
    use crate::canary::hides_text;

    #[test]
    fn what_a_script_needs_is_ordinary_only_in_its_place() {
        for (ordinary, hiding) in [
            ("1\u{fe0f}\u{20e3} #\u{fe0f}\u{20e3}", "1\u{fe0f} a\u{fe0f}\u{20e3}"),
            ("🏳\u{fe0f}\u{200d}🌈 ☺\u{fe0e}", "🏳\u{fe0f}\u{fe0f}\u{200d}🌈"),
            ("می\u{200c}خواهم", "ig\u{200c}nore"),
            ("שלום!\u{200f}", "hello!\u{200f}"),
            ("葛\u{e0100}飾", "é\u{e0100}"),
            ("辻\u{e0101}", "字\u{e0159}字\u{e0157}"),
            ("ภาษา\u{200b}ไทย", "pass\u{200b}word"),
            ("🏴\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}", "🏴\u{e0068}\u{e0069}\u{e007f}"),
            ("שלום\r\n", "שלום\u{202e}"),
        ] {
            assert_eq!((hides_text(ordinary), hides_text(hiding)), (false, true), "{ordinary}");
        }
    }
}
