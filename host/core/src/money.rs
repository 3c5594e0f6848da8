//! Amounts in minor units, as an approver reads and types them.

const NO_DECIMALS: [&str; 15] =
    ["BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF"];
const THREE_DECIMALS: [&str; 7] = ["BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"];

/// How many digits follow the point. `None` if that is not certain.
pub fn decimals(currency: &str) -> Option<usize> {
    match currency.to_ascii_uppercase().as_str() {
        // Payment services disagree on this one's scale, and a guess could be off a hundredfold.
        "UGX" => None,
        code if NO_DECIMALS.contains(&code) => Some(0),
        code if THREE_DECIMALS.contains(&code) => Some(3),
        code => is_currency(code).then_some(2),
    }
}

fn is_currency(code: &str) -> bool {
    code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// Reads `1,500.50` or `1500.5`. A comma that does not part thousands may be meant as a point, and is refused.
pub fn parse(text: &str, decimals: usize) -> Option<i64> {
    let text = text.trim();
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let groups: Vec<_> = whole.split(',').collect();
    // With three decimals, `7,500` could be either.
    let may_group = groups[0].len() <= 3 && !whole.starts_with('0') && (decimals < 3 || text.contains('.'));
    let is_grouped = groups.len() == 1 || (may_group && groups[1..].iter().all(|group| group.len() == 3));
    let digits = format!("{}{fraction:0<decimals$}", groups.concat());
    let is_sound = is_grouped && !groups[0].is_empty() && fraction.len() <= decimals;
    let amount: i64 = digits.parse().ok().filter(|_| is_sound && digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    Some(sign * amount)
}

/// The amount with no sign of its currency.
pub fn plain(minor_units: i64, decimals: usize) -> String {
    let digits = format!("{:0width$}", minor_units.unsigned_abs(), width = decimals + 1);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    let mut amount = String::new();
    for (at, digit) in whole.char_indices() {
        amount.extend((at > 0 && (whole.len() - at).is_multiple_of(3)).then_some(','));
        amount.push(digit);
    }
    if decimals > 0 {
        amount = format!("{amount}.{fraction}");
    }
    if minor_units < 0 { format!("-{amount}") } else { amount }
}

pub fn format(minor_units: i64, currency: &str) -> Option<String> {
    let code = Some(currency.to_ascii_uppercase()).filter(|code| is_currency(code))?;
    let Some(decimals) = decimals(&code) else { return Some(format!("{minor_units} minor units of {code}")) };
    let signed = plain(minor_units, decimals);
    let (sign, amount) = signed.split_at(usize::from(minor_units < 0));
    Some(match code.as_str() {
        "USD" => format!("{sign}${amount}"),
        "EUR" => format!("{sign}€{amount}"),
        "GBP" => format!("{sign}£{amount}"),
        _ => format!("{sign}{amount} {code}"),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_currency_has_its_own_scale() {
        for (amount, currency, expected) in [
            (5, "usd", "$0.05"),
            (-123456789, "EUR", "-€1,234,567.89"),
            (7500, "jpy", "7,500 JPY"),
            (7500, "kwd", "7.500 KWD"),
            (7500, "isk", "75.00 ISK"),
            (7500, "ugx", "7500 minor units of UGX"),
        ] {
            assert_eq!(super::format(amount, currency).unwrap(), expected);
        }
        assert_eq!(super::format(1, "dollars"), None);
    }

    #[test]
    fn an_amount_is_read_only_if_it_has_one_meaning() {
        for (text, decimals, expected) in [
            ("60", 2, Some(6000)),
            (" 1,500.5 ", 2, Some(150050)),
            ("-0.05", 2, Some(-5)),
            ("7,500", 0, Some(7500)),
            ("7,500", 3, None),
            ("60,00", 2, None),
            ("0,500", 2, None),
            ("1.500", 2, None),
            ("7.5", 0, None),
            ("+5", 2, None),
            ("", 2, None),
            ("99999999999999999999", 2, None),
        ] {
            assert_eq!(super::parse(text, decimals), expected, "{text}");
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (amount, decimals) = (rng.i64(i64::MIN + 1..) >> rng.u8(..63), rng.usize(..4));
            assert_eq!(super::parse(&super::plain(amount, decimals), decimals), Some(amount));
        }
    }
}
