//! Rewrites of the graph that leave its results as they were.

mod prune;

use crate::graph::Graph;
use crate::{Error, Options};

pub fn run(graph: &mut Graph, _options: &Options) -> Result<(), Error> {
    prune::prune(graph);
    Ok(())
}
