//! Whatever a description holds, each operation is skipped or gives a manifest with no wildcard and one upstream.
#![no_main]

use std::sync::Arc;

use actiond_core::action::Action;
use actiond_core::manifest::Manifest;
use actiond_core::scope::Permit;
use actiond_core::source::Source;
use actiond_core::text::is_name;
use actiond_package::import::openapi::Api;
use actiond_package::import::{Documents, Fixed};
use arbitrary::{Result, Unstructured};
use serde_json::{Value, json};

const KEYS: &str = "name in required schema type properties items allOf oneOf anyOf $ref enum format pattern style \
    explode additionalProperties readOnly description summary operationId content application/json */* \
    multipart/form-data application/x-www-form-urlencoded parameters requestBody servers url id token";
const TEXTS: &str = "path query header body formData string object array integer binary deepObject * {{agent}} \
    # #/shared #/shared/properties id password";

/// It prefers the words that the importer looks for, which random bytes would seldom spell.
fn value(input: &mut Unstructured, depth: usize) -> Result<Value> {
    let word = |input: &mut Unstructured, words: &str| -> Result<String> {
        let words: Vec<_> = words.split(' ').collect();
        Ok(if input.ratio(1, 8)? { input.arbitrary()? } else { (*input.choose(&words)?).into() })
    };
    Ok(match input.int_in_range(0..=if depth < 8 { 7 } else { 3 })? {
        0 => json!(input.arbitrary::<Option<bool>>()?),
        1 => json!(input.arbitrary::<i16>()?),
        2 | 3 => word(input, TEXTS)?.into(),
        4 => (0..input.int_in_range(0..=3)?).map(|_| value(input, depth + 1)).collect::<Result<_>>()?,
        _ => (0..input.int_in_range(0..=4)?)
            .map(|_| Ok((word(input, KEYS)?, value(input, depth + 1)?)))
            .collect::<Result<_>>()?,
    })
}

fn description(input: &mut Unstructured) -> Result<Value> {
    let path = format!("/a/{{id}}{}", input.arbitrary::<&str>()?);
    let shared = json!({ "properties": value(input, 1)? });
    let content = json!({ "application/json": { "schema": { "$ref": "#/shared" } } });
    let get = json!({ "responses": { "200": { "content": content } } });
    let put = json!({ "requestBody": { "content": content }, "parameters": [value(input, 1)?] });
    let item = json!({ "get": get, "put": put, "post": value(input, 0)? });
    Ok(json!({ "openapi": "3.0.0", "shared": shared, "paths": { path: item } }))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Documents::of_bytes("", bytes);
    let Ok(description) = description(&mut Unstructured::new(bytes)) else { return };
    let documents = Documents::of_bytes("", description.to_string().as_bytes()).unwrap();
    let api = Api::read(&documents, "", "api").unwrap();
    let upstreams: std::collections::BTreeMap<String, _> =
        Source::new("", "api.url = 'https://api.test'").unwrap().parse().unwrap();
    let draft = api.drafter("api", &upstreams["api"]);
    for (index, entry) in api.entries.iter().enumerate() {
        assert!(is_name(&entry.action));
        let Ok(draft) = draft(index, &Fixed::default()) else { continue };
        let Ok(manifest) = Manifest::parse(&Source::new("", &draft.text).unwrap()) else { continue };
        assert_eq!(manifest.action, entry.action);
        for permit in Permit::of_action(&Action::new(Arc::new(manifest), &upstreams).unwrap()) {
            assert!(permit.wildcards.is_empty() && permit.url.starts_with("https://api.test/a/"), "{}", draft.text);
            // The only way to that variable is through the description's own text.
            assert!(!format!("{:?}", permit.fields).contains("expression: \"{{ agent"), "{}", draft.text);
        }
    }
});
