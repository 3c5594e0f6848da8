use serde_json::json;

use super::*;

impl ParamSchema {
    fn accept(&self, params: Value) -> Result<Value, Vec<FieldError>> {
        self.normalise(params, &SensitiveParams::default())
    }
}

fn normalise(params: Value) -> Result<Value, String> {
    let schema = ParamSchema::new(json!({
        "required": ["id"],
        "additionalProperties": false,
        "properties": {
            "id": { "type": "string" },
            "amount": { "type": "integer", "default": 250 },
            "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
            "address": { "properties": { "postcode": { "type": "string" } } },
        },
    }));
    schema.unwrap().accept(params).map_err(|errors| FieldError::join(&errors))
}

#[test]
fn whatever_may_be_a_number_is_a_double_however_its_schema_says_so() {
    let schema = json!({
        "type": "object",
        "$defs": { "money": { "$anchor": "money", "type": "number" } },
        "properties": {
            "anchored": { "$ref": "#money" },
            "listed": { "enum": [599, 599.5] },
            "either": { "anyOf": [{ "type": "string" }, { "$ref": "#/$defs/money" }] },
            "lines": { "items": { "additionalProperties": { "type": ["number", "null"] } } },
            "count": { "type": "integer" },
        },
    });
    let params = json!({ "anchored": 599, "listed": 599, "either": 599, "lines": [{ "a": 599 }], "count": 599 });
    let expected =
        json!({ "anchored": 599.0, "listed": 599.0, "either": 599.0, "lines": [{ "a": 599.0 }], "count": 599 });
    assert_eq!(ParamSchema::new(schema).unwrap().with_doubles(&params), expected);
}

#[test]
fn unique_items_are_told_apart_however_they_nest() {
    let schema = ParamSchema::new(json!({ "properties": { "list": { "uniqueItems": true } } })).unwrap();
    let nesting = |n: u32| (0..15).map(|bit| if n >> bit & 1 == 1 { json!([[]]) } else { json!([]) }).collect();
    let mut list: Vec<Value> = (0..30_000).map(nesting).collect();
    assert!(schema.accept(json!({ "list": list })).is_ok());
    list.push(nesting(7));
    let errors = schema.accept(json!({ "list": list })).unwrap_err();
    assert_eq!(FieldError::join(&errors), "params.list: has non-unique elements");
}

#[test]
fn a_schema_whose_branches_recurse_takes_a_deep_value() {
    let branch = |op| json!({ "required": ["op"], "properties": { "arg": { "$ref": "#" }, "op": { "const": op } } });
    let leaf = json!({ "required": ["n"], "properties": { "n": { "type": "number" } } });
    let schema = ParamSchema::new(json!({ "oneOf": [branch("not"), branch("abs"), leaf] })).unwrap();
    let nested = |levels, n: Value| (0..levels).fold(json!({ "n": n }), |arg, _| json!({ "op": "abs", "arg": arg }));
    assert_eq!(schema.with_doubles(&nested(30, json!(1))), nested(30, json!(1.0)));
    assert!(schema.accept(nested(30, json!(1))).is_ok());
    let fault = |levels| FieldError::join(&schema.accept(nested(levels, json!("one"))).unwrap_err());
    assert!(fault(1).contains("params.arg.n"));
    assert!(fault(30).contains("cost limit"));
}

#[test]
fn unset_fields_are_dropped_and_defaults_applied() {
    let given = json!({ "id": "00420", "amount": null, "note": null, "address": { "postcode": null } });
    assert_eq!(normalise(given), Ok(json!({ "id": "00420", "amount": 250, "note": null, "address": {} })));
}

#[test]
fn values_are_never_coerced_and_errors_name_the_field() {
    assert!(normalise(json!({ "id": "a", "amount": "250" })).unwrap_err().starts_with("params.amount: "));
    assert!(normalise(json!({ "id": null })).unwrap_err().starts_with("params.id: "));
    assert_eq!(normalise(json!({})), Err("params.id: is required".into()));
    assert!(normalise(json!({ "id": "a", "ammount": 1 })).unwrap_err().contains("did you mean `amount`"));
}

#[test]
fn a_misspelt_keyword_or_remote_reference_is_refused() {
    let (path, why) = ParamSchema::new(json!({ "properties": { "a": { "maximun": 5 } } })).unwrap_err();
    assert_eq!(path, ["properties", "a", "maximun"]);
    assert!(why.to_string().contains("did you mean `maximum`"));
    assert!(ParamSchema::new(json!({ "$ref": "https://example.test/a.json" })).is_err());
}

#[test]
fn nulls_and_defaults_are_dealt_with_at_any_depth() {
    let line = json!({ "type": "object", "properties": { "count": { "type": "integer", "default": 1 }, "note": { "type": "string" } } });
    let pet = |kind, extra: &str| json!({ "required": ["kind"], "properties": { "kind": { "const": kind }, extra: { "default": true } } });
    let schema = ParamSchema::new(json!({
        "$defs": { "line": line, "tree": { "properties": { "left": { "$ref": "#/$defs/tree", "default": {} } } } },
        "properties": {
            "lines": { "items": { "$ref": "#/$defs/line" } },
            "pair": { "prefixItems": [{}, line] },
            "named": { "additionalProperties": { "allOf": [line] } },
            "maybe": { "anyOf": [{ "$ref": "#/$defs/line" }, { "type": "null" }] },
            "pet": { "oneOf": [pet("cat", "purrs"), pet("dog", "barks")] },
            "tree": { "$ref": "#/$defs/tree" },
        },
    }));
    let given = |line: Value, pet: Value, tree: Value| json!({ "lines": [line], "pair": [{}, line], "named": { "a": line }, "maybe": line, "pet": pet, "tree": tree });
    let tidied = schema.unwrap().accept(given(json!({ "note": null }), json!({ "kind": "dog" }), json!({})));
    assert_eq!(
        tidied,
        Ok(given(json!({ "count": 1 }), json!({ "kind": "dog", "barks": true }), json!({ "left": {} })))
    );
}

#[test]
fn schemas_mean_what_openapi_pydantic_and_zod_mean_by_them() {
    for (property, valid, invalid) in [
        (json!({ "type": "integer", "format": "int64", "example": 7 }), json!(1_i64 << 40), json!("7")),
        (json!({ "type": "integer", "format": "int32" }), json!(-7), json!(1_i64 << 31)),
        (json!({ "type": "string", "format": "phone-number", "xml": { "name": "a" } }), json!("x"), json!(1)),
        (json!({ "type": "string", "format": "byte" }), json!("aGk="), json!("a!")),
        (json!({ "type": "string", "format": "email" }), json!("a@example.com"), json!("a")),
        (json!({ "type": "string", "enum": ["a"], "nullable": true }), json!(null), json!("b")),
        (json!({ "type": "string", "nullable": false }), json!("a"), json!(null)),
        (json!({ "allOf": [{ "$ref": "#/components/schemas/Id" }], "nullable": true }), json!(null), json!("a")),
        (json!({ "minimum": 0, "exclusiveMinimum": true }), json!(0.5), json!(0)),
        (json!({ "maximum": 1, "exclusiveMaximum": false }), json!(1), json!(2)),
        (json!({ "items": [{ "type": "string" }], "additionalItems": false }), json!(["a"]), json!(["a", "b"])),
        (json!({ "dependencies": { "a": ["b"] } }), json!({ "a": 1, "b": 1 }), json!({ "a": 1 })),
        (
            json!({ "oneOf": [{ "required": ["t"] }], "discriminator": { "propertyName": "t" } }),
            json!({ "t": 1 }),
            json!({}),
        ),
        (json!({ "pattern": "^(?!\\.)[a-z.]+$" }), json!("a.b"), json!(".a")),
    ] {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "components": { "schemas": { "Id": { "type": "integer" } } },
            "required": ["it"],
            "properties": { "it": property },
        });
        let schema = ParamSchema::new(schema).unwrap();
        assert_eq!(schema.accept(json!({ "it": valid })), Ok(json!({ "it": valid })), "{property}");
        assert!(schema.accept(json!({ "it": invalid })).is_err(), "{property}");
        assert!(schema.warnings.is_empty(), "{property}");
    }
    assert!(ParamSchema::new(json!({ "format": "emial" })).unwrap().warnings[0].1.contains("did you mean `email`"));
}
