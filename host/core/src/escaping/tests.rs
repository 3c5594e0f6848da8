use serde_json::{Value, json};

use super::Syntax;
use crate::expr::Vars;
use crate::template::Template;

/// `None` if the value is refused.
fn written(media_type: &str, body: &str, a: Value) -> Option<String> {
    let template = Template::parse(body).unwrap();
    let syntax = Syntax::of(Some(media_type).filter(|it| !it.is_empty()), &template.outline());
    let mut vars = Vars::default();
    vars.set("a", &a);
    template.escaped_for(syntax).text(&vars).ok()
}

#[test]
fn a_value_is_escaped_for_the_very_place_where_it_stands() {
    for (media_type, body, a, expected) in [
        ("xml", "<r if='a>b' n=\"{{ a }}\"/>", json!("\" x=\""), "<r if='a>b' n=\"&quot; x=&quot;\"/>"),
        ("xml", "<!-- it's <a --><b>{{ a }}</b>", json!("1 <"), "<!-- it's <a --><b>1 &lt;</b>"),
        ("xml", "<![CDATA[<{{ a }}>]]>", json!("]]"), "<![CDATA[<]]]]><![CDATA[>]]>"),
        ("xml", "<![CDATA[{{ a.replace('\\n', '<br>') }}]]>", json!("]]>\n"), "<![CDATA[]]]]><![CDATA[><br>]]>"),
        ("xml", "<![CDATA[{{ a.replace(']]>', ']]]]><![CDATA[>') }}]]>", json!("]]>"), "<![CDATA[]]]]><![CDATA[>]]>"),
        (
            "xml",
            "<l>{{ a.map(it, '<i>' + it + '</i>').join('') }}</l>",
            json!(["<", "b"]),
            "<l><i>&lt;</i><i>b</i></l>",
        ),
        ("xml", "{{ '<i n=\"%s\">%s</i>'.format([a, a]) }}", json!("\""), "<i n=\"&quot;\">\"</i>"),
        ("xml", "<a>{{ raw(a) }}</a>", json!("<b/>"), "<a><b/></a>"),
        ("xml", "{{ a }}", json!("<b/>"), "<b/>"),
        ("", "{{ '<a>' + a + '</a>' }}", json!("<"), "<a>&lt;</a>"),
        ("", "[alert] {{ a }}", json!("disk \"full\""), "[alert] disk \"full\""),
        ("json", "[{{ a.join(',') }}]", json!(["1", "2"]), "[1,2]"),
        ("json", "[{{ '\"' + a.join('\",\"') + '\"' }}]", json!(["\"", "b"]), r#"["\"","b"]"#),
        ("json", "[{{ optional.of(a).orValue('{}') }}]", json!(r#"{"k":1}"#), r#"[{"k":1}]"#),
        ("json", "\"{{ a.replace('\\n', ' ') }}\"", json!("\\u0061\n"), r#""\\u0061 ""#),
        ("json", "\"{{ a.replace('\"', '\\\\\"') }}\"", json!("\"\n"), r#""\"\n""#),
        ("graphql", "{ a(t: \"\"\"{{ a }}\"\"\") }", json!("\"\"\"\n"), "{ a(t: \"\"\"\\\"\"\"\n\"\"\") }"),
        ("graphql", "# a \"\n{ a(t: \"{{ a }}\") }", json!("\""), "# a \"\n{ a(t: \"\\\"\") }"),
    ] {
        assert_eq!(written(media_type, body, a).as_deref(), Some(expected), "{body}");
    }
}

#[test]
fn a_value_that_cannot_be_escaped_is_refused_and_a_plain_one_is_not() {
    for (media_type, body, hostile) in [
        ("html", "<td width={{ a }}>", "1 onclick=f()"),
        ("html", "<tr>{{ '<td width=' + a + '>' }}", "1 onclick=f()"),
        ("graphql", "{ a(ids: [{{ [a, a].join(',') }}]) }", "1]) x: b(ids: [2"),
        ("graphql", "{ a(t: \"\"\"{{ a }}\"\"\") }", "\\"),
        ("graphql", "{ a } # {{ a }}", "\n{ b }"),
        ("application/sql", "select 1 where a like '%{{ a }}%'", "' or 1=1 --"),
        ("yaml", "name: {{ a }}", "a\u{2028}admin:\u{2028} true"),
        ("yaml", "name: it's {{ a }}", "a #"),
    ] {
        assert_eq!(written(media_type, body, json!(hostile)), None, "{body}");
        assert!(written(media_type, body, json!("7")).is_some(), "{body}");
    }
    assert_eq!(written("xml", "{{ '<a>%s</a>'.format([base64.decode(a)]) }}", json!("PA==")), None);
}
