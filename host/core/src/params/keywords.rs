//! The keywords that a schema may use. JSON Schema ignores one that it does not know, so `maximun` would
//! lift a limit in silence.

use serde_json::Value;

use super::error::SchemaError;
use crate::text::suggestion;

const NAMED_SCHEMAS: &str = "properties patternProperties dependentSchemas dependencies $defs definitions";
const SCHEMAS: &str = "allOf anyOf oneOf prefixItems items additionalItems contains not if then else \
    additionalProperties propertyNames unevaluatedItems unevaluatedProperties contentSchema";
const PLAIN: &str = "type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength \
    minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties minProperties \
    required dependentRequired format title description default deprecated readOnly writeOnly examples \
    contentEncoding contentMediaType $schema $id $ref $anchor $dynamicRef $dynamicAnchor $comment";
/// Those that OpenAPI, Pydantic and Zod add.
const OF_OTHER_DIALECTS: &str =
    "nullable example discriminator xml externalDocs components id markdownDescription errorMessage enumNames";
/// Any other format only describes a value.
const CHECKED_FORMATS: &str = "date date-time duration email hostname ipv4 ipv6 json-pointer regex time uri \
    uri-reference uri-template uuid byte int32";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Calls `visit` with each schema inside `schema` and the path to it, the innermost first.
pub(super) fn walk<E>(
    schema: &mut Value,
    path: &mut Vec<String>,
    visit: &mut impl FnMut(&mut serde_json::Map<String, Value>, &[String]) -> Result<(), E>,
) -> Result<(), E> {
    let Value::Object(keys) = schema else { return Ok(()) };
    for (keyword, value) in keys.iter_mut() {
        let inner: Vec<(Vec<String>, &mut Value)> = match value {
            Value::Object(_) if is_among(SCHEMAS, keyword) => vec![(Vec::new(), value)],
            Value::Object(named) if is_among(NAMED_SCHEMAS, keyword) => {
                named.iter_mut().map(|(name, inner)| (vec![name.clone()], inner)).collect()
            }
            Value::Object(components) if keyword == "components" => {
                let named = components.get_mut("schemas").and_then(Value::as_object_mut).into_iter().flatten();
                named.map(|(name, inner)| (vec!["schemas".into(), name.clone()], inner)).collect()
            }
            Value::Array(list) if is_among(SCHEMAS, keyword) => {
                list.iter_mut().enumerate().map(|(at, inner)| (vec![at.to_string()], inner)).collect()
            }
            _ => Vec::new(),
        };
        for (steps, inner) in inner {
            let depth = path.len();
            path.push(keyword.clone());
            path.extend(steps);
            walk(inner, path, visit)?;
            path.truncate(depth);
        }
    }
    visit(keys, path)
}

/// Something said about a schema, with the path to the place in it.
type Located<T> = (Vec<String>, T);

/// Gives warnings.
pub(super) fn check(schema: &mut Value) -> Result<Vec<Located<String>>, Located<SchemaError>> {
    let lists = [NAMED_SCHEMAS, SCHEMAS, PLAIN, OF_OTHER_DIALECTS];
    let mut warnings = Vec::new();
    walk(schema, &mut Vec::new(), &mut |keys, path| {
        for (keyword, value) in keys.iter() {
            let at = || [path, std::slice::from_ref(keyword)].concat();
            if !keyword.starts_with("x-") && !lists.iter().any(|list| is_among(list, keyword)) {
                let hint = suggestion(keyword, lists.iter().flat_map(|list| list.split(' ')));
                return Err((at(), SchemaError::UnknownKeyword { keyword: keyword.clone(), hint }));
            }
            match (keyword.as_str(), value.as_str()) {
                ("$ref", Some(target)) if !target.starts_with('#') => {
                    return Err((at(), SchemaError::OutsideReference));
                }
                ("format", Some(format)) => warnings.extend(slip_in(format).map(|why| (at(), why))),
                _ => {}
            }
        }
        Ok(())
    })?;
    Ok(warnings)
}

fn slip_in(format: &str) -> Option<String> {
    let near = CHECKED_FORMATS.split(' ').find(|known| strsim::damerau_levenshtein(format, known) == 1)?;
    // Pydantic has `uuid4`, and OpenAPI `uint32`.
    let is_a_variant = is_among(CHECKED_FORMATS, format) || format.starts_with("uuid") || format.contains("int");
    (!is_a_variant).then(|| format!("the format `{format}` is not checked; did you mean `{near}`?"))
}
