//! Whatever the strict reader takes is JSON to others too, and its canonical form is a fixed point.
#![no_main]

use actiond_core::json::{canonical, parse, parse_wide};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let wide = parse_wide(bytes, 8);
    let Ok(value) = parse(bytes, 8) else { return };
    assert_eq!(wide.ok().as_ref(), Some(&value));
    let lenient = serde_json::from_slice::<serde_json::Value>(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes));
    let text = canonical(&value);
    assert_eq!(lenient.ok().as_ref().map(canonical).as_ref(), Some(&text));
    assert_eq!(parse(text.as_bytes(), 8).ok(), Some(value));
});
