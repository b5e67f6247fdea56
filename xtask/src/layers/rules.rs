//! The two rules for imports: no circle, and none against a crate's layers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::imports::Import;
use super::source::Crate;

/// Top-level modules, lowest layer first. Each may import only from earlier layers, so those of
/// one layer do not know each other.
pub type Layers = &'static [&'static [&'static str]];

/// For each module, those that it imports, with one place where it does.
type Graph<'a> = BTreeMap<&'a [String], BTreeMap<&'a [String], &'a Import<'a>>>;

/// Describes a circle through each import that lies on one, unless an earlier circle shows it.
///
/// Within a module, each child stands for all that lies below it. So two folders that import from
/// each other are a circle even if their files make none. The module's own file is one more member.
pub fn circles(imports: &[Import]) -> Vec<String> {
    let mut graphs = BTreeMap::<&[String], Graph>::new();
    for import in imports {
        let Import { from, to, .. } = *import;
        let shared = from.iter().zip(to).take_while(|(from, to)| from == to).count();
        let [from_member, to_member] = [from, to].map(|path| &path[..path.len().min(shared + 1)]);
        let graph = graphs.entry(&from[..shared]).or_default();
        graph.entry(from_member).or_default().entry(to_member).or_insert(import);
    }

    let mut circles = Vec::new();
    for graph in graphs.values() {
        let mut shown = BTreeSet::new();
        for (&from, &to) in
            graph.iter().flat_map(|(from, all)| all.keys().map(move |to| (from, to)))
        {
            if shown.contains(&(from, to)) {
                continue;
            }
            let Some(way_back) = shortest_way(graph, to, from) else { continue };
            let members = [&[from], &way_back[..]].concat();
            let names: Vec<_> = members.iter().map(|member| name(member)).collect();
            let mut lines = vec![format!("a circle of imports: {}", names.join(" -> "))];
            for &[from, to] in members.array_windows() {
                shown.insert((from, to));
                lines.push(evidence(graph[from][to]));
            }
            circles.push(lines.join("\n"));
        }
    }
    circles
}

/// The modules from `start` to `end`, both included.
fn shortest_way<'a>(
    graph: &Graph<'a>,
    start: &'a [String],
    end: &[String],
) -> Option<Vec<&'a [String]>> {
    let mut seen = BTreeSet::from([start]);
    let mut queue = VecDeque::from([(start, vec![start])]);
    while let Some((module, way)) = queue.pop_front() {
        if module == end {
            return Some(way);
        }
        for &next in graph.get(module).into_iter().flat_map(BTreeMap::keys) {
            if seen.insert(next) {
                queue.push_back((next, [&way[..], &[next]].concat()));
            }
        }
    }
    None
}

/// Describes the top-level modules that have no layer, and the imports against the layers.
pub fn against_layers(source: &Crate, imports: &[Import], layers: Layers) -> Vec<String> {
    let layer = |module: &String| layers.iter().position(|layer| layer.contains(&module.as_str()));
    let files = source.modules.values().filter_map(|module| module.file_module.first());
    let mut faults: BTreeSet<_> = files
        .filter(|module| layer(module).is_none())
        .map(|module| format!("{module} is in no layer"))
        .collect();
    let mut shown = BTreeSet::new();
    for import in imports {
        if let (Some(from), Some(to)) = (import.from.first(), import.to.first())
            && let (Some(from_layer), Some(to_layer)) = (layer(from), layer(to))
            && from != to
            && from_layer <= to_layer
            && shown.insert((import.from, to))
        {
            faults.insert(format!("{from} may not import {to}\n{}", evidence(import)));
        }
    }
    faults.into_iter().collect()
}

fn name(module: &[String]) -> String {
    if module.is_empty() { "crate".to_owned() } else { module.join("::") }
}

fn evidence(import: &Import) -> String {
    format!("    {}: {}", import.mention.place, import.mention.path.join("::"))
}
