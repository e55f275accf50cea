//! Draws a graph as SVG, without Graphviz.

use anyhow::{Result, anyhow, ensure};
use layout::backends::svg::SVGWriter;
use layout::gv::{DotParser, GraphBuilder};

/// Past this the layout takes minutes, and nobody could read it.
const MAX_EDGES: usize = 2000;

/// Removes the nodes that OpenTofu adds for its own phases, and for each provider's start and end.
fn simplified(dot: &str) -> String {
    const PHASES: [&str; 4] = ["[root] ", " (expand, reference)", " (expand, input)", " (expand)"];
    let dot = PHASES.iter().fold(dot.to_owned(), |dot, phase| dot.replace(phase, ""));
    let is_useful = |line: &&str| {
        let is_loop = line.trim().split_once(" -> ").is_some_and(|(from, to)| from == to);
        !(is_loop || line.contains("provider[") || line.contains("\"root\" -> "))
    };
    Vec::from_iter(dot.lines().filter(is_useful)).join("\n")
}

/// DOT as SVG.
pub(crate) fn draw(dot: &str) -> Result<String> {
    let edges = dot.matches(" -> ").count();
    ensure!(edges <= MAX_EDGES, "the graph has over {MAX_EDGES} edges: print it, and use Graphviz");
    let dot = simplified(dot);
    ensure!(dot.contains("label") || dot.contains(" -> "), "the graph is empty");
    let graph =
        DotParser::new(&dot).process().map_err(|why| anyhow!("cannot read the graph: {why}"))?;
    let (mut builder, mut picture) = (GraphBuilder::new(), SVGWriter::new());
    builder.visit_graph(&graph);
    builder.get().do_it(false, false, false, &mut picture);
    Ok(picture.finalize())
}
