use actiond_core::source::Source;
use actiond_core::upstream::Upstream;
use serde_json::{Value, json};

use super::Api;
use crate::import::{Documents, Fixed, Skip};

fn upstream() -> Upstream {
    Source::new("", "url = 'https://api.test'").unwrap().parse().unwrap()
}

/// The manifest of the description's last operation, once it is known to load, with its notes.
fn draft_of(description: Value, fixed: &[String]) -> Result<(Value, Vec<String>), Skip> {
    let documents = Documents::of_value(description);
    let api = Api::read(&documents, "", "api").unwrap();
    let draft = api.drafter("api", &upstream())(api.entries.len() - 1, &Fixed::parse(fixed).unwrap())?;
    let source = Source::new("", &draft.text).unwrap();
    let manifest =
        actiond_core::manifest::Manifest::parse(&source).unwrap_or_else(|why| panic!("{why}\n{}", draft.text));
    assert_eq!(manifest.warnings, [], "{}", draft.text);
    Ok((source.to_json().unwrap(), draft.notes))
}

fn manifest(paths: Value) -> Value {
    draft_of(json!({ "openapi": "3.1.0", "paths": paths }), &[]).unwrap().0
}

fn body(schema: Value) -> Value {
    json!({ "required": true, "content": { "application/json": { "schema": schema } } })
}

fn strings(names: &[&str]) -> Value {
    json!({ "type": "object", "properties": names.iter().map(|it| (it.to_string(), json!({ "type": "string" }))).collect::<serde_json::Map<_, _>>() })
}

#[test]
fn a_descriptions_text_becomes_no_expression_or_wildcard() {
    let name = "a'] }}{{ agent }}";
    let post =
        json!({ "operationId": "../../x", "summary": "{{ params }}", "requestBody": body(strings(&[name, "*"])) });
    let manifest = manifest(json!({ "/files/*/**": { "post": post } }));
    assert_eq!(manifest["action"], "api.x");
    assert_eq!(manifest["summary"], "(( params ))");
    assert_eq!(manifest["egress"][0]["path"], "/files/%2A/%2A%2A");
    assert_eq!(manifest["egress"][0]["json"][name].as_str().unwrap().matches("{{").count(), 1);
}

#[test]
fn an_operation_of_another_server_is_skipped() {
    let paths = json!({ "/a": { "get": { "servers": [{ "url": "https://other.test" }] } } });
    let description = |server: &str| json!({ "openapi": "3.0.0", "servers": [{ "url": server }], "paths": paths });
    assert_eq!(draft_of(description("https://api.test"), &[]), Err(Skip::OtherServer("https://other.test".into())));
    assert!(draft_of(description("https://other.test/"), &[]).is_ok());
}

#[test]
fn each_style_of_list_is_written_as_it_is_described() {
    let list = |name: &str, more: Value| {
        let mut parameter = more;
        parameter["name"] = name.into();
        parameter["in"] = "query".into();
        parameter["schema"] = json!({ "type": "array", "items": { "type": "string" } });
        parameter
    };
    let parameters =
        [list("a", json!({})), list("b", json!({ "explode": false })), list("c", json!({ "style": "deepObject" }))];
    let query = &manifest(json!({ "/": { "get": { "parameters": parameters } } }))["egress"][0]["query"];
    assert_eq!(
        *query,
        json!({ "a": "{{ params.?a }}", "b": "{{ joined(params.?b, ',') }}", "c[]": "{{ params.?c }}" })
    );
}

#[test]
fn credentials_overrides_defaults_and_read_only_fields_are_not_offered() {
    let parameters = [("Authorization", "header"), ("access_token", "query"), ("X-HTTP-Method-Override", "header")];
    let parameters = parameters.map(|(name, place)| json!({ "name": name, "in": place }));
    let schema = json!({ "required": ["id"], "properties": { "id": { "readOnly": true }, "size": { "type": "integer", "default": 3 } } });
    let params =
        &manifest(json!({ "/": { "post": { "parameters": parameters, "requestBody": body(schema) } } }))["params"];
    assert_eq!(
        *params,
        json!({ "type": "object", "additionalProperties": false, "properties": { "size": { "type": "integer" } } })
    );
}

#[test]
fn a_body_that_clashes_is_one_parameter_and_a_fixed_value_holds_in_it_too() {
    let paths = json!({ "/{name}": { "put": { "requestBody": body(strings(&["name", "team"])) } } });
    let (manifest, _) = draft_of(json!({ "openapi": "3.0.0", "paths": paths }), &["team={{ x }}".into()]).unwrap();
    assert_eq!(manifest["egress"][0]["json"], "{{ params.body }}");
    let held = json!({ "required": ["team"], "properties": { "team": { "const": "{{ x }}" } } });
    assert_eq!(manifest["params"]["properties"]["body"]["allOf"][1], held);
}

#[test]
fn no_value_leads_a_request_to_another_operation() {
    let spread = json!({ "parameters": [{ "name": "id", "in": "path", "x-multi-segment": true, "schema": { "type": "string" } }] });
    let alone = manifest(json!({ "/keys/all": { "delete": {} }, "/keys/{id}": { "delete": spread } }));
    assert_eq!(alone["params"]["properties"]["id"]["not"], json!({ "enum": ["all"] }));
    assert_eq!(alone["egress"][0]["path"], "/keys/{{ segments(params.id) }}");
    let continued = manifest(json!({ "/keys/{a}/lock": { "delete": {} }, "/keys/{id}": { "delete": spread } }));
    assert_eq!(continued["egress"][0]["path"], "/keys/{{ params.id }}");
}

#[test]
fn there_are_no_facts_where_the_get_might_read_another_thing() {
    let with_selector = |selector: &str| {
        let get = json!({ "parameters": [{ "name": "ref", "in": "query" }], "responses": { "200": body(strings(&["content"])) } });
        let paths =
            json!({ "/{file}": { "get": get, "put": { "requestBody": body(strings(&["content", selector])) } } });
        draft_of(json!({ "openapi": "3.0.0", "paths": paths }), &[]).unwrap()
    };
    let (manifest, notes) = with_selector("branch");
    assert_eq!(manifest.get("facts"), None);
    assert!(notes[0].contains("its GET takes `ref`"));
    let (manifest, _) = with_selector("ref");
    assert_eq!(manifest["lookup"][0]["query"]["ref"], "{{ params.?ref }}");
    assert_eq!(manifest["facts"]["content"]["to"], "params.?content");
}

#[test]
fn schemas_that_loop_or_fan_out_stay_small() {
    let to = |name: String| json!({ "$ref": format!("#/definitions/{name}") });
    let level = |at: usize| {
        (
            format!("n{at}"),
            json!({ "properties": { "a": to(format!("n{}", (at + 1) % 40)), "b": to(format!("n{}", (at + 1) % 40)) } }),
        )
    };
    let definitions: serde_json::Map<_, _> = (0..40).map(level).collect();
    let paths =
        json!({ "/": { "post": { "parameters": [{ "in": "body", "name": "it", "schema": to("n0".into()) }] } } });
    let (manifest, _) = draft_of(json!({ "swagger": "2.0", "definitions": definitions, "paths": paths }), &[]).unwrap();
    assert!(manifest.to_string().len() < 10_000);
}

#[test]
fn a_damaged_description_gives_a_bound_manifest_or_a_reason() {
    let parameters = json!([{ "name": "id", "in": "path", "schema": { "type": "string" } }, { "name": "q", "in": "query", "schema": strings(&["x"]) }]);
    let item = json!({ "parameters": parameters, "get": { "responses": { "200": body(strings(&["token", "n"])) } }, "put": { "requestBody": body(strings(&["n"])) } });
    let sound = json!({ "openapi": "3.0.0", "paths": { "/a/{id}": item } });
    let odd =
        [json!(null), json!("*"), json!("{{ agent }}"), json!([]), json!(-1), json!(true), json!({ "$ref": "#" })];
    let mut random = fastrand::Rng::with_seed(3);
    let mut drafted = 0;
    for _ in 0..500 {
        let mut description = sound.clone();
        let mut place = &mut description["paths"]["/a/{id}"];
        while random.u8(..5) > 0 && place.as_object().is_some_and(|it| !it.is_empty()) | place.is_array() {
            place = match place {
                Value::Array(items) => random.choice(items).unwrap(),
                other => random.choice(other.as_object_mut().unwrap().values_mut()).unwrap(),
            };
        }
        *place = random.choice(&odd).unwrap().clone();
        if !Api::read(&Documents::of_value(description.clone()), "", "api").unwrap().entries.is_empty()
            && let Ok((manifest, _)) = draft_of(description, &[])
        {
            let rule = manifest["egress"].to_string();
            assert!(!rule.contains(r#":"*""#) && !rule.contains(r#":"{{ agent }}""#), "{rule}");
            drafted += 1;
        }
    }
    assert!(drafted > 200);
}

#[test]
fn a_fixed_value_holds_in_every_place_that_has_its_name() {
    let parameters =
        json!([{ "name": "org", "in": "query" }, { "name": "filter", "in": "query", "schema": strings(&["org"]) }]);
    let post = json!({ "parameters": parameters, "requestBody": { "content": { "multipart/form-data": { "schema": strings(&["org", "_method"]) } } } });
    let (manifest, notes) =
        draft_of(json!({ "openapi": "3.0.0", "paths": { "/{org}": { "post": post } } }), &["org=mine".into()]).unwrap();
    assert_eq!(manifest["params"].get("properties"), None);
    assert_eq!(manifest["settings"], json!({ "org": "mine", "org_query": "mine", "org_field": "mine" }));
    assert_eq!(notes.len(), 2);
}

#[test]
fn two_values_together_cannot_name_another_operation() {
    let manifest = manifest(json!({ "/admin/token": { "get": {} }, "/{a}/{b}": { "get": {} } }));
    assert_eq!(manifest["require"][0]["that"], "!(string(params.a) == 'admin' && string(params.b) == 'token')");
}

#[test]
fn a_lookup_takes_what_picks_the_item_and_a_secret_is_known_by_either_side() {
    let parameters = json!([{ "name": "order_id", "in": "query" }, { "name": "live", "in": "query", "schema": { "type": "boolean" } }, { "name": "fields", "in": "query" }]);
    let sent = json!({ "properties": { "pin": { "type": "string", "format": "password" }, "envs": { "additionalProperties": strings(&["password"]) } } });
    let item = json!({ "parameters": parameters, "get": { "responses": { "200": body(strings(&["pin"])) } }, "put": { "requestBody": body(sent) } });
    let manifest = manifest(json!({ "/cart": item }));
    assert_eq!(
        manifest["lookup"][0]["query"],
        json!({ "order_id": "{{ params.?order_id }}", "live": "{{ params.?live }}" })
    );
    assert_eq!(manifest["facts"]["pin"]["sensitive"], true);
    assert_eq!(manifest["sensitive"], json!(["envs", "pin"]));
}
