use serde_json::{Value, json};

use super::*;

fn addresses(name: &str, count: usize) -> Value {
    (0..count).map(|at| format!("{name}{at}@example.com")).collect()
}

fn vars(params: &Value) -> Vars {
    let mut vars = Vars::default();
    vars.set("params", params);
    vars
}

fn holds(source: &str, vars: &Vars) -> Result<bool, ExprError> {
    Expr::parse(source).unwrap().holds(vars)
}

const NO_OVERLAP: &str = "params.to.all(t, !params.cc.exists(c, c == t))";

#[test]
fn nested_loops_pass_on_short_lists_and_name_the_limit_on_long_ones() {
    let lists = |count| vars(&json!({ "to": addresses("to", count), "cc": addresses("cc", count) }));
    assert_eq!(holds(NO_OVERLAP, &lists(200)), Ok(true));
    let why = holds(NO_OVERLAP, &lists(2000)).unwrap_err().to_string();
    assert!(why.contains("cost limit of 10000000 steps"), "{why}");
    assert_eq!(holds(NO_OVERLAP, &lists(200)), Ok(true));
}

#[test]
fn no_operator_absorbs_the_limit() {
    for source in ["X || true", "X && false", "[1, 2].exists(n, n == 2 || X)", "[1, 2].all(n, n == 1 && X)"] {
        let with = |count| source.replace('X', &format!("lists.range({count}).size() > 0"));
        assert!(holds(&with(5), &Vars::default()).is_ok(), "{source}");
        assert!(holds(&with(5_000_000), &Vars::default()).unwrap_err().is_too_costly(), "{source}");
    }
}

#[test]
fn whatever_grows_with_the_input_is_counted() {
    let input = |count: usize| {
        let table: serde_json::Map<_, _> = (0..count).map(|at| (format!("k{at}"), json!(at))).collect();
        let numbers: Vec<_> = (0..count).collect();
        vars(&json!({ "n": numbers, "s": addresses("a", count), "m": table, "text": "a".repeat(count * 20) }))
    };
    let small = input(3);
    let large = input(10_000);
    let in_a_loop = [
        "-1 in params.n",
        "params.n != params.n",
        "[params.m] != [params.m]",
        "params.text + 'a' == ''",
        "size(params.n + params.n) == 0",
        "params.text.size() == 0",
        "params.text.contains('b')",
        "!params.text.startsWith(params.text)",
        "params.text > params.text",
        "params.n < 1 && false",
        "params.text in params.m",
        "params.m[?params.text].hasValue()",
        "params.text.matches('b')",
        "'a'.matches('b' + string(x))",
        "params.text.upperAscii() == ''",
        "params.text.split('b') == []",
        "segments(params.text) == []",
        "params.text.replace('b', 'c') == ''",
        "params.s.join() == ''",
        "'%s'.format([params.s]) == ''",
        "params.n.distinct() == []",
        "params.n.sort() == []",
        "params.n.sortBy(n, -n) == []",
        "params.n.reverse() == []",
        "params.n.slice(0, 1) == []",
        "[params.n].flatten() == []",
        "lists.range(size(params.n)) == []",
        "params.m.exists(key, key == '')",
        "params.n.filter(n, n < 0) != []",
    ];
    let alone = [
        "params.text.replace('a', params.text) == ''",
        "params.s.join(params.text) == ''",
        "params.text.indexOf(params.text.substring(size(params.text) / 2) + 'b') > 0",
        "params.text.matches(params.text + 'b')",
        "'a'.matches('(\\\\pL{50}){' + string(size(params.n)) + '}')",
        "'a'.matches('(?i)' + params.n.slice(0, size(params.n) / 50 + 1).map(n, '[^\\\\S]').join())",
        "[params.text + 'a'].exists(copy, params.n.map(n, copy) == [])",
        "params.n.map(n, params) == [params] || params.n.map(n, params) != params.n.map(n, params)",
    ];
    let in_a_loop = in_a_loop.map(|body| format!("params.n.exists(x, {body})"));
    for source in in_a_loop.iter().map(String::as_str).chain(alone) {
        assert_eq!(holds(source, &small), Ok(false), "{source}");
        assert!(holds(source, &large).is_err_and(|why| why.is_too_costly()), "{source}");
    }
    let repeated = Expr::parse("params.n.map(n, params)").unwrap();
    assert!(repeated.eval(&small).is_ok());
    assert!(repeated.eval(&large).unwrap_err().is_too_costly());
}

#[test]
fn one_pass_over_the_largest_proposal_fits() {
    let digits = vars(&json!({ "n": (0..131_000).map(|at| at % 10).collect::<Vec<_>>(), "most": 99 }));
    for source in [
        "params.n.all(n, n >= 0 && n * 2 + 1 <= params.most && n != 50 && !(n in [20, 30]))",
        "params.n.filter(n, n >= 0).map(n, n + 1).size() == 131000",
        "params.n.sort().distinct().size() == 10",
    ] {
        assert_eq!(holds(source, &digits), Ok(true), "{source}");
    }
    let mail = vars(&json!({ "to": addresses("a", 12_000), "pattern": r"^\w+@example\.com$" }));
    for source in [
        "params.to.distinct().size() == params.to.size()",
        "params.to.all(t, t.matches(params.pattern) && t.split('@')[1].lowerAscii().endsWith('.com'))",
        "params.to.all(t, params.?to.orValue([]).size() > 0 && [params].size() == 1)",
        "params.to.join(', ').replace('@', ' at ').indexOf('nobody') < 0",
    ] {
        assert_eq!(holds(source, &mail), Ok(true), "{source}");
    }
}

#[test]
fn metered_functions_give_what_the_interpreters_own_give() {
    let long = "x".repeat(100);
    let vars =
        vars(&json!({ "l": [1, 1.0, "a", [1], [1.0], { "k": 1 }, { "k": 1 }, long, long], "m": { "b": 1, "a": 2 } }));
    for source in [
        "params.l.distinct() == [1, 'a', [1], {'k': 1}, params.l[7]]",
        "params.m.map(key, key) == ['a', 'b']",
        "{'a': 2, 'b': 1} == params.m && params.m == {'a': 2, 'b': 1} && params.l[3] in [[1]]",
        "{params.l[7]: 1}[params.l[8]] == 1 && string(params.l[7]) + '' == params.l[8] && params.l[2.0] == 'a'",
        "[params][0].m.?a.optMap(a, a + 1).value() == 3 && type(params.l) == list",
        "optional.of(params.m).a.hasValue() && strings.quote(params.l[2]) == '\"a\"'",
        "'a-b'.replace('-', 'x.y'.replace('.', '+')).split('+', 2) == ['ax', 'yb']",
        "params.l.exists_one(item, item == 'a') && params.l.exists(item, item.k == 1) && !params.l.all(item, item.k == 2)",
    ] {
        assert_eq!(holds(source, &vars), Ok(true), "{source}");
    }
    assert!(holds("params.l[0.5] == 1", &vars).unwrap_err().to_string().contains("whole number"));
}
