//! JSON of stacks, of throttled functions and of deep call paths.

use ktau_analysis::export::json::JsonWriter;
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::{Function, Node, Profile, SlowCall};
use ktau_fixtures::{Fixture, KernelSpan};
use serde_json::{Value, json};

fn text_of(profile: &Profile) -> Vec<u8> {
    let mut text = Vec::new();
    let mut writer = JsonWriter::begin(&mut text, profile, true).unwrap();
    writer.part(profile).unwrap();
    writer.end().unwrap();
    text
}

fn first_thread(profile: &Profile) -> Value {
    serde_json::from_slice::<Value>(&text_of(profile)).unwrap()["threads"][0].take()
}

#[test]
fn stacks_stand_beside_the_counted_functions() {
    let mut fixture = Fixture::new("run");
    fixture.stack(&["main", "parse"], 5, &[]).stack(&["[unknown]"], 1, &[]);
    fixture.stack(&["main", "read@/lib/libc.so.6"], 0, &[KernelSpan::syscall("read", 2, 700)]);
    fixture.end_thread(0).command_line = Some(vec!["app".into(), "-v".into()]);
    let thread = first_thread(&fixture.finish());
    assert_eq!(
        [&thread["functions"], &thread["command_line"]],
        [&json!([]), &json!(["app", "-v"])]
    );

    let stacks = &thread["stacks"];
    assert_eq!(stacks["whole"], 0.875);
    let functions = stacks["functions"].as_array().unwrap();
    let own_ns = functions.iter().map(|function| function["self"]["wall_ns"].as_u64().unwrap());
    assert_eq!(thread["total"]["wall_ns"], own_ns.sum::<u64>());
    let [main, parse, _, read] = &functions[..] else { panic!("{stacks}") };
    assert_eq!([&main["samples"], &main["total_samples"], &parse["samples"]], [0, 5, 5]);
    assert_eq!(read["object"], "/lib/libc.so.6");
    assert_eq!(main["total"]["groups"]["SYSCALL"]["calls"], 2);
    assert_eq!(stacks["paths"][3]["parent"], 0);
    assert!(main.get("calls").is_none() && stacks["paths"][0].get("calls").is_none());

    let marked = first_thread(&Fixture::new("run").calls(&["f"], 1, 1, &[]).finish());
    assert!(marked["stacks"].is_null() && marked["command_line"].is_null());
    assert_eq!(marked["paths"][0]["calls"], 1);
}

#[test]
fn calls_that_nothing_counted_are_null() {
    let mut profile = Fixture::new("run").calls(&["f"], 1, 1, &[]).finish();
    let function = &mut profile.threads[0].tree.functions[1];
    (function.throttled, function.throttled_at_ns) = (true, Some(7));
    let function = &first_thread(&profile)["functions"][0];
    assert!(function["throttled_at_ns"] == 7 && function["skipped_calls"].is_null());
}

#[test]
fn an_excluded_function_has_no_row_and_shifts_no_path() {
    let mut profile =
        Fixture::new("run").calls(&["tiny"], 1, 1, &[]).calls(&["f"], 1, 1, &[]).finish();
    let tree = &mut profile.threads[0].tree;
    tree.nodes.remove(1);
    tree.functions[1].skipped_calls = 9;
    let thread = first_thread(&profile);
    assert_eq!(thread["skipped_functions"], json!([{ "name": "tiny", "skipped_calls": 9 }]));
    assert!(thread["functions"][0]["name"] == "f" && thread["paths"][0]["function"] == 0);
}

/// Each function calls the next, and has one slow call.
fn chain(depth: u32) -> Profile {
    let mut profile = Fixture::new("run").finish();
    let tree = &mut profile.threads[0].tree;
    for node in 1..=depth {
        let slowest = vec![SlowCall { node, cost: Cost::of_user_ns(1), ..SlowCall::default() }];
        tree.functions.push(Function {
            name: format!("f{node:04}"),
            slowest,
            ..Function::default()
        });
        tree.nodes.push(Node { parent: node - 1, function: node, calls: 1, ..Node::default() });
    }
    profile
}

#[test]
fn slow_calls_on_deep_paths_take_output_in_proportion() {
    let [short, long] = [1000, 3000].map(|depth| text_of(&chain(depth)).len());
    assert!(long < short * 31 / 10, "{short} and {long} bytes");
    let thread = first_thread(&chain(200));
    let call = &thread["functions"][199]["slowest"][0];
    assert_eq!([&call["path"][0], &call["path"][127]], ["f0073", "f0200"]);
    assert_eq!([&call["depth"], &call["path_index"]], [200, 199]);
    assert_eq!(thread["functions"][1]["slowest"][0]["path"], json!(["f0001", "f0002"]));
}
